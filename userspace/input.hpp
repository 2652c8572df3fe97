// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <string>

namespace krping {

// A file that the user named, where "-" is standard input. Reading ends soon after `most` bytes, so
// a longer result means that there is too much. Throws a usage error with `next` as its advice.
std::string read_input(const std::string& path, std::size_t most, const std::string& next);

}  // namespace krping
