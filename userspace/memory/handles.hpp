// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Owners of what the C libraries hand out.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <utility>

#include "handle.hpp"

namespace krping::memory {

using Pd = Handle<ibv_pd, ibv_dealloc_pd>;
using Mr = Handle<ibv_mr, ibv_dereg_mr>;

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

}  // namespace krping::memory
