// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What to type instead, for people who are used to perftest, rping or krping. Empty if unknown.
#pragma once

#include <string>
#include <string_view>

namespace krping {

std::string flag_hint(std::string_view flag);
std::string command_hint(std::string_view word);

}  // namespace krping
