// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "output/text.hpp"

namespace krping::memory {

// what() is the cause.
struct Error : std::runtime_error {
  Error(int errno_value, const std::string& cause, std::string next_step)
      : std::runtime_error(cause), code(errno_value), next(std::move(next_step)) {}
  int code;  // a positive errno
  std::string next;
};

// What the verbs answered to a registration.
struct Attempt {
  int pin_errno = 0;     // of ibv_reg_mr(), or 0 if that was not tried
  int dmabuf_errno = 0;  // of ibv_reg_dmabuf_mr(), likewise
  bool gpu = false;      // then no dmabuf_errno means that the GPU exports none
  bool windows = false;  // it asked for IBV_ACCESS_MW_BIND

  int code() const { return pin_errno != 0 ? pin_errno : dmabuf_errno; }
};

// "Bad address (EFAULT)".
std::string errno_text(int code);

}  // namespace krping::memory
