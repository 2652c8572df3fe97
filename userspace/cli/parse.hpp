// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// From the words of a command line to a command and its arguments. Mistakes are usage errors.
#pragma once

#include <span>

#include "cli/command.hpp"

namespace krping {

// Removes the command's name from `words`, where flags may precede it. Null if there is none.
const Command* take_command(std::span<const Command> known, std::vector<std::string>& words);

Arguments parse_arguments(const Command& command, std::vector<std::string> words);

// Whether `word` stands before any "--". This works on a line that cannot be parsed.
bool mentions(const std::vector<std::string>& words, std::string_view word);

}  // namespace krping
