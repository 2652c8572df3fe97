// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the groups of the catalogue share. A new group is a file here and a row in catalogue.cpp.
#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "check/catalogue.hpp"

namespace krping::check {

inline constexpr std::array kOps{"write", "read", "send"};
constexpr const char* kEachOp = "/write:a:x/read:a:x/send:a:x";

// A reason to skip, or none.
inline std::string unless(bool can, const std::string& why_not) { return can ? "" : why_not; }

class List {
 public:
  explicit List(const Device& of) : device(of) {}

  void run(const std::string& name, const std::string& options, const std::string& why_not = "") {
    const Memory& memory = device.memory;
    cases.push_back({name, memory.options() + options,
                     why_not.empty() ? lacks_huge_pages(device, memory.kind, 1) : why_not});
  }
  void probe(const std::string& name, const std::string& steps, const std::string& why_not = "") {
    run(name, "probe=" + steps, why_not);
  }

  std::uint64_t most(krp_limit limit, std::uint64_t cap) const {
    return device.limits.most(limit, cap);
  }
  // Regions a and x of `layout`, on pages that are not adjacent if the engine has page lists.
  std::string scattered(const std::string& layout) const {
    return fmt::format("reg:a:{0}{1}/reg:x:{0}{2}", layout, device.is_kernel() ? ":hole=4K" : "",
                       device.is_kernel() ? ":hole=4K:back" : "");
  }

  std::string needs_kernel() const {
    return unless(device.is_kernel(), "it needs the kernel engine at both ends");
  }
  std::string needs_atomics() const { return device.why_no_atomics; }
  // No attribute tells whether an iWARP adapter has it, and a peer without it hangs up.
  std::string needs_immediate() const {
    return unless(device.loopback || !device.limits.can(KRP_CAN_IWARP),
                  "on iWARP, immediate data is tried only by loopback");
  }
  std::string needs_dangerous() const {
    return unless(device.dangerous, "it harms a stock driver, and needs --dangerous");
  }
  std::string needs(std::uint64_t what, const std::string& words) const {
    return device.is_kernel() ? unless(device.limits.can(what), "the device advertises no " + words)
                              : needs_kernel();
  }

  const Device& device;
  std::vector<Case> cases;
};

void add_transfers(List& list);
void add_dma_keys(List& list);
void add_addresses(List& list);
void add_layouts(List& list);
void add_protection(List& list);
void add_key_life(List& list);
void add_queues(List& list);
void add_errors(List& list);
void add_storage(List& list);
void add_large_reads(List& list);

}  // namespace krping::check
