// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <span>

#include "cli/command.hpp"

namespace krping {

// May improve the next step of a command that has failed.
using Adviser = void (*)(const Command&, const Arguments&, Error&);

// All that main() does, for the words after the program's name. Never throws.
ExitCode run_program(std::span<const Command> known, std::vector<std::string> words,
                     const Streams& streams, Adviser advise = nullptr);

}  // namespace krping
