// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// From the flags of ping, bw, lat, reg and serve to option strings.
#pragma once

#include "run/flags.hpp"

namespace krping {

struct Step {
  std::string options;
  krp_spec spec{};
};

struct Skip {
  krp_mode mode = KRP_MODE_NONE;
  std::uint64_t size = 0;  // from this size on; 0 for all
  std::string reason;
};

struct Plan {
  std::vector<Step> steps;  // mode by mode, and size by size within each
  std::vector<Skip> skipped;
  bool warms_up = false;    // by default, and by an amount that suits each size
  bool every_mode = false;  // so a mode that cannot run is skipped
};

// Checks the string as the engine will, and throws the Error that it would give.
Step make_step(const std::string& options, krp_engine engine);

// "4K", "64..8M" (doubling, with both ends) or a list of those.
std::vector<std::uint64_t> parse_sizes(const std::string& text);

Plan plan_client(krp_test test, const Arguments& args, krp_engine engine, const Route& route);
Step plan_server(const Arguments& args, krp_engine engine, const Route& route);

}  // namespace krping
