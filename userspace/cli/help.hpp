// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <span>

#include "cli/command.hpp"

namespace krping {

std::string version();
std::string overview(std::span<const Command> known);
std::string help(const Command& command);

}  // namespace krping
