# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Usage: seeds.py LIST SAMPLE...

Cuts saved results down to seeds that fuzz quickly, and names them in LIST for -seed_inputs.
"""

import json
import sys
from pathlib import Path

UNREAD = {"medians", "summary", "peer", "id", "parent", "state", "stopped", "rping", "validate",
          "registration", "messages_per_s", "bits_per_s", "cpu_ns_per_byte"}


def cut(value: object, items: int) -> object:
    if isinstance(value, list):
        return [cut(item, items) for item in value[:items]]
    if isinstance(value, dict):
        return {key: {"cpu_ns": 1} if key == "counters" else cut(member, items)
                for key, member in value.items() if key not in UNREAD or "severity" in value}
    return value[:80] if isinstance(value, str) else value


def main(listing: str, *samples: str) -> None:
    seeds: list[str] = []
    for sample in samples:
        for items in (1, 3):
            seeds.append(f"{listing}-{len(seeds)}")
            small = cut(json.loads(Path(sample).read_text()), items)
            Path(seeds[-1]).write_text(json.dumps(small, separators=(",", ":")))
    Path(listing).write_text(",".join(seeds))


main(*sys.argv[1:])
