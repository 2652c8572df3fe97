// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How often a sweep runs, and how it is shown.
#pragma once

#include "run/plan.hpp"

namespace krping {

struct SweepStyle {
  std::uint64_t repeat = 1;
  bool csv = false;
  bool modes_table = false;  // the plan is one of plan_modes_table()
  std::string sysfs = "/sys";
};

std::vector<Flag> style_flags();
SweepStyle style_of(const Arguments& args, const Plan& plan);

Flag modes_table_flag();
// For each mode and size: the rate of registrations, the time of one, and bandwidth with one for
// each I/O. A mode has those of the three that it can.
Plan plan_modes_table(Arguments args, krp_engine engine, const Route& route);

}  // namespace krping
