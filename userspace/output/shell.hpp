// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Text for people to paste into a shell.
#pragma once

#include <string>
#include <string_view>

namespace krping {

// One word to a shell, whatever bytes it holds. The result is printable.
std::string shell_word(std::string_view text);

// The command that repeats a run on the engine of this name.
std::string reproducer(const std::string& options, std::string_view engine);

}  // namespace krping
