// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <memory>

namespace krping {

template <auto Free>
struct FreeWith {
  void operator()(auto* object) const noexcept { Free(object); }
};

// Owns an object of a C library.
template <typename T, auto Free>
using Handle = std::unique_ptr<T, FreeWith<Free>>;

}  // namespace krping
