// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// cpu= and numa_node=. Memory follows, since each thread touches its own first.
#pragma once

#include "engine/user/base.hpp"

namespace krping::user {

// Throws if this process may use no such CPU or node.
void check_affinity(const krp_spec& spec);

}  // namespace krping::user
