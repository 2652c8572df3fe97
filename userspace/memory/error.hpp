// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace krping::memory {

// what() is the cause.
struct Error : std::runtime_error {
  Error(int errno_value, const std::string& cause, std::string next_step)
      : std::runtime_error(cause), code(errno_value), next(std::move(next_step)) {}
  int code;  // a positive errno
  std::string next;
};

// As size= takes it: "64K".
std::string size_text(std::uint64_t bytes);
// "Bad address (EFAULT)".
std::string errno_text(int code);

}  // namespace krping::memory
