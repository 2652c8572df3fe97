// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cases of a plain check: only names and option strings, fitted to what a device advertises.
#pragma once

#include <string>
#include <vector>

#include "check/probe.hpp"

namespace krping::check {

// What both ends can do.
struct Device {
  Limits limits;
  std::string why_not_high;  // empty if memory can be placed above 4 GiB of DMA address
  bool global_key = false;   // the user allows it
  bool dangerous = false;    // and cases that crash a stock driver

  bool is_kernel() const { return limits.can(KRP_CAN_KERNEL); }
};

Limits common_limits(const Limits& client, const Limits& target);

struct Case {
  std::string name;
  std::string options;  // without the role and the addresses
  std::string why_not;  // if it cannot be tried
};

// The names are the same for every device.
std::vector<Case> catalogue(const Device& device);

}  // namespace krping::check
