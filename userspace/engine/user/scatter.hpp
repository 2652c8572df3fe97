// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// mlx5's scatter-to-CQE: a receive of up to 64 bytes arrives in its completion, and the provider
// copies it to the SGE's address with the CPU. That crashes unless the address is a pointer, which
// it is not in GPU memory or in a region with an iova of its own.
#pragma once

#include <mutex>

#include "engine/user/base.hpp"

namespace krping::user {

// Only with ordinary memory. Any other kind, and any probe, is there to test the device's access.
bool may_scatter_to_cqe(const krp_spec& spec);

// While one exists, it governs the queue pairs that are made. Make each under one.
class ScatterToCqe {
 public:
  explicit ScatterToCqe(bool allowed);

 private:
  std::lock_guard<std::mutex> held_;
};

}  // namespace krping::user
