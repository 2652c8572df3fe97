// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The cases of a plain check: only names and option strings, fitted to what a device advertises.
#pragma once

#include <string>
#include <vector>

#include "check/probe.hpp"
#include "memory/host.hpp"

namespace krping::check {

// Where the userspace engine is to keep its payload.
struct Memory {
  std::string kind;          // as memory= takes it; empty for each case's own
  std::uint64_t map_at = 0;  // 0: anywhere

  bool is_chosen() const { return !kind.empty() || map_at != 0; }
  // Each with its comma, to go before other options.
  std::string options() const;
};

// What both ends can do.
struct Device {
  Limits limits;
  std::string why_not_high;    // empty if memory can be placed above 4 GiB of DMA address
  std::string why_no_atomics;  // empty if one has worked in a trial
  bool atomics_fail = false;   // the driver took that one, and it failed
  bool atomic_right = true;    // a trial has registered a region with it
  bool kernel_target = false;  // whatever the client's engine
  bool global_key = false;     // the user allows it
  bool dangerous = false;      // and cases that harm a stock driver
  bool loopback = true;
  unsigned int quirks = 0;  // of either end's driver
  Memory memory;
  memory::HugePages huge_pages;  // of this host

  bool is_kernel() const { return limits.can(KRP_CAN_KERNEL); }
  // The device would look for pages past the end of their list.
  bool avoids_large_pages() const {
    return (quirks & KRP_QUIRK_IGNORES_PAGE_SIZE) != 0 && !dangerous;
  }
};

Limits common_limits(const Limits& client, const Limits& target);

// A reason to skip a case that needs `bytes` of `kind` at each end, or none.
std::string lacks_huge_pages(const Device& device, const std::string& kind, std::uint64_t bytes);

struct Case {
  std::string name;
  std::string options;        // without the role and the addresses
  std::string why_not;        // if it cannot be tried
  bool in_userspace = false;  // whichever engine the others have, and with no other under way
};

// The names are the same for every device.
std::vector<Case> catalogue(const Device& device);

}  // namespace krping::check
