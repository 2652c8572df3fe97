// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/error.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <system_error>

#include "portable.hpp"

namespace krping::memory {

std::string size_text(std::uint64_t bytes) {
  std::array<char, 32> buffer{};
  krp_text text = krp_text_on(buffer.data(), buffer.size());
  krp_text_size(&text, bytes);
  return buffer.data();
}

std::string errno_text(int code) {
  const char* name = strerrorname_np(code);
  return fmt::format("{} ({})", std::generic_category().message(code), name ? name : "unnamed");
}

}  // namespace krping::memory
