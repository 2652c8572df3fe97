# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What can go wrong in the lab."""


class LabError(Exception):
    """The lab cannot go on. The text gives the cause and, where there is one, the next step."""


class GuestLost(LabError):
    """A guest crashed or stopped answering. The text ends with its console."""


class CommandTimeout(LabError):
    """A command outlasted its time limit in a guest that still answers."""


class CommandFailed(LabError):
    """A command that had to succeed in a guest did not."""
