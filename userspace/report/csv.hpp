// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "report/record.hpp"

namespace krping::report {

// A heading, and a line for each run. A spreadsheet takes no field of it for a formula.
std::string csv(const std::vector<Record>& records);

}  // namespace krping::report
