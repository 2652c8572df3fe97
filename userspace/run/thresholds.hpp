// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// --min-bandwidth and --max-latency, which turn a slow run into a fault.
#pragma once

#include "cli/command.hpp"
#include "run/verdict.hpp"

namespace krping {

struct LatencyLimit {
  std::string figure = "p50";
  unsigned per_mille = 500;
  double ns = 0;
};

struct Thresholds {
  std::optional<double> min_bits_per_s;
  std::optional<LatencyLimit> max_latency;
};

Flag min_bandwidth_flag();
Flag max_latency_flag();
Thresholds thresholds_of(const Arguments& args);

// For a run that passed.
std::optional<Error> too_slow(const krp_result& result, const Thresholds& thresholds);

}  // namespace krping
