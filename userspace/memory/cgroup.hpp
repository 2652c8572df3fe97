// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The limits that memory cgroups put on this process, as in a container or a Slurm job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace krping::memory {

struct CgroupLimit {
  std::string file;  // that sets it
  std::uint64_t limit = 0;
  std::uint64_t available = 0;  // unused, or page cache that can be reclaimed
};

// Those of its own cgroup and of each one above, in either version of cgroups.
std::vector<CgroupLimit> cgroup_limits(const std::string& proc = "/proc/self");

}  // namespace krping::memory
