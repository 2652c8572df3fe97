# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""`make soak` runs the same tests as `make test`, at greater length."""

import os


def pick(short, long):
    return long if os.environ.get("KRP_SOAK") else short
