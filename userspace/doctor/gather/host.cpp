// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

#include "doctor/gather.hpp"
#include "host/sysfs.hpp"
#include "output/text.hpp"

namespace krping::doctor {

Facts gather(const std::string& root, Caller caller) {
  Facts facts{
      .caller = std::move(caller),
      .release = read_value(root + "/proc/sys/kernel/osrelease"),
      .cmdline = split(read_value(root + "/proc/cmdline"), ' '),
      .uses_dnf = exists(root + "/usr/bin/dnf") && !exists(root + "/usr/bin/apt-get"),
      // The kernel shows its host-wide settings in the initial namespace only.
      .initial_namespace = !exists(root + "/proc/sys/net/core") ||
                           exists(root + "/proc/sys/net/core/netdev_max_backlog"),
      .exclusive_devices = read_value(root + "/sys/module/ib_core/parameters/netns_mode") == "N",
  };
  gather_devices(root, facts);
  gather_pci(root, facts);
  gather_modules(root, facts);
  gather_dat(root, facts);
  return facts;
}

}  // namespace krping::doctor
