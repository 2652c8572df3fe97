// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <string>
#include <vector>

namespace krping::fleet {

// "node[1-3,7],login", which ClusterShell and Slurm both read.
std::string fold(const std::vector<std::string>& names);

}  // namespace krping::fleet
