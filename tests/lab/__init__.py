# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The lab: builds the module for Debian's kernels and runs it in QEMU guests."""

from .channel import Job, Result
from .errors import CommandFailed, CommandTimeout, GuestLost, LabError
from .guest import Guest, boot, boot_pair
from .kernels import Kernel, get_kernel
from .machine import BOUNCING, HIGH, Config
from .network import PROVIDERS

__all__ = [
    "BOUNCING", "HIGH", "PROVIDERS", "CommandFailed", "CommandTimeout", "Config", "Guest",
    "GuestLost", "Job", "Kernel", "LabError", "Result", "boot", "boot_pair", "get_kernel",
]
