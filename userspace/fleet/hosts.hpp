// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Lists of hosts: read as people write them, and expanded by ClusterShell.
#pragma once

#include "cli/command.hpp"

namespace krping::fleet {

// The node sets in a list, such as "node[1-4]" and "@rack2". Throws a usage error that names
// `source` and the line, for anything that a shell or ssh could take for more than a name.
std::vector<std::string> node_sets_in(std::string_view text, const std::string& source);

// From the operands and --hostfile, or else Slurm's allocation; less those of --exclude.
std::vector<std::string> chosen_hosts(const Arguments& args);

}  // namespace krping::fleet
