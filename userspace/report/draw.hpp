// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Plots and sheets for a terminal, in ASCII and 80 columns, so that a serial console shows them.
#pragma once

#include "report/sheet.hpp"

namespace krping::report {

std::string draw_table(const Sheet& sheet, bool colour);

// After a blank line: its first sweep if that has three sizes, or its only measurement's histogram.
std::string draw_picture(const Sheet& sheet, bool colour);

}  // namespace krping::report
