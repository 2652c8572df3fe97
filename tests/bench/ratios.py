# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The table of ratios."""

from statistics import median, quantiles

from lab import Guest

from .contenders import KERNEL, USER, Contender, count_for, rivals
from .rows import Row

_LINE = "{:<4} {:<15} {:<14} {:<21} {:>16} {:>16} {:>16}  {:<14} {}"
HEADING = _LINE.format("", "row", "unit", "rival", "rival", "kernel", "user", "kernel/rival",
                       "user/rival")


def _shown(row: Row, figures: list[float]) -> str:
    low, middle, high = quantiles(figures, method="inclusive")
    return f"{row.in_unit(middle):.1f} ±{(high - low) / 2 / middle:3.0%}"


def _judged(row: Row, ratio: float, target: float) -> str:
    return f"{ratio:.2f}x {'met' if row.meets(ratio, target) else 'MISSED'}"


def line(guest: Guest, provider: str, row: Row, rounds: int, seconds: float) -> str:
    count = count_for(guest, provider, row, seconds)
    others = rivals(row)
    field: list[Contender] = [*others, KERNEL, USER]
    figures: dict[Contender, list[float]] = {contender: [] for contender in field}
    for turn in range(rounds):
        # Nobody always goes first.
        for contender in field[turn % len(field):] + field[:turn % len(field)]:
            figures[contender].append(contender.measure(guest, provider, row, count))

    medians = [median(figures[other]) for other in others]
    mark = row.best(medians)
    rival = others[medians.index(mark)]
    return _LINE.format(provider, row.name, row.unit, rival.name,
                        *(_shown(row, figures[who]) for who in (rival, KERNEL, USER)),
                        _judged(row, median(figures[KERNEL]) / mark, row.kernel_target),
                        _judged(row, median(figures[USER]) / mark, row.user_target))
