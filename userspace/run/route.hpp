// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which addresses a run uses, from HOST, --device, --source and --bind.
#pragma once

#include <optional>

#include "cli/command.hpp"
#include "host/ports.hpp"

namespace krping {

struct Route {
  std::optional<krp_addr> address;  // none for a server that takes all
  std::optional<krp_addr> source;
};

Route client_route(const Arguments& args, const std::vector<Port>& ports);
Route server_route(const Arguments& args, const std::vector<Port>& ports);

// Of a host's addresses, the one that is nearest to any of `ours`, with that one as the source.
Route nearest_pair(const std::vector<krp_addr>& theirs, const std::vector<krp_addr>& ours);

}  // namespace krping
