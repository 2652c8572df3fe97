// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Lists of hosts: read as people write them, expanded by ClusterShell, and folded for showing.
#pragma once

#include "cli/command.hpp"

namespace krping::fleet {

constexpr std::size_t kMostHosts = 4096;

// The node sets in a list, such as "node[1-4]" and "@rack2". Throws a usage error that names
// `source` and the line, for anything that a shell or ssh could take for more than a name.
std::vector<std::string> node_sets_in(std::string_view text, const std::string& source);

// From the operands and --hostfile, or else Slurm's allocation; less those of --exclude.
std::vector<std::string> chosen_hosts(const Arguments& args);

// "node[1-3,7],login", which ClusterShell and Slurm both read.
std::string fold(const std::vector<std::string>& names);

}  // namespace krping::fleet
