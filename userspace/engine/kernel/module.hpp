// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

namespace krping {

// Asks sysfs, since asking netlink for the family could load it.
bool module_loaded();

// Runs modprobe unless it is loaded. Throws an Error that says why it cannot be.
void load_module();

}  // namespace krping
