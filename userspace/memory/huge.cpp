// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/huge.hpp"

#include <fmt/core.h>

#include "memory/host.hpp"

extern "C" {
#include "../../kmod/portable/memory.h"
}

namespace krping::memory {
namespace {

// Each way, at both ends of a loopback run.
constexpr std::uint64_t kBufferSets = 4;

std::uint64_t meminfo(const char* key) { return proc_number("/proc/meminfo", key).value_or(0); }

}  // namespace

HugeSource::HugeSource() : page_(meminfo("Hugepagesize")) {
  if (page_ == 0) throw Error(EOPNOTSUPP, "this kernel has no hugetlb pages", "use memory=thp");
}

Error HugeSource::too_few(std::uint64_t size) const {
  const std::uint64_t needed = size / page_;
  const std::uint64_t total = meminfo("HugePages_Total");
  const std::uint64_t free = meminfo("HugePages_Free");
  const std::uint64_t spare = free - std::min(free, meminfo("HugePages_Rsvd"));
  if (spare >= needed) {
    return {ENOSPC, fmt::format("{} huge pages are free, but not for this process", spare),
            "raise the hugetlb limit of its cgroup, or reserve pages on its NUMA nodes"};
  }
  return {ENOSPC,
          fmt::format("a buffer of {} needs {} of {}, and {} of the {} reserved are free",
                      format_size(size), count_of(needed, "huge page"), format_size(page_), spare,
                      total),
          fmt::format("run 'sysctl -w vm.nr_hugepages={}' as root, which is enough for a whole run",
                      total - spare + kBufferSets * std::max(needed, KRP_SLOTS_BYTES / page_))};
}

}  // namespace krping::memory
