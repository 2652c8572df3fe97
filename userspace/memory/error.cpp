// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/error.hpp"

#include <fmt/format.h>

#include <cstring>
#include <system_error>

namespace krping::memory {

std::string errno_text(int code) {
  const char* name = strerrorname_np(code);
  return fmt::format("{} ({})", std::generic_category().message(code), name ? name : "unnamed");
}

}  // namespace krping::memory
