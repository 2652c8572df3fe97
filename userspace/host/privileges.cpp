// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/privileges.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "host/sysfs.hpp"

namespace krping {

// A container's root has the capability too, but the kernel asks for the host's.
bool locks_freely() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  const std::string map = read_value("/proc/self/uid_map");
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
         (map.empty() || map.ends_with(" 4294967295"));
}

}  // namespace krping
