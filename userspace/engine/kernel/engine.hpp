// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The module, over netlink. It must be loaded.
#pragma once

#include <memory>

#include "engine/kernel/decode.hpp"

namespace krping {

std::unique_ptr<Engine> make_kernel_engine();

// Needs no privilege.
std::vector<KernelPort> kernel_ports();

}  // namespace krping
