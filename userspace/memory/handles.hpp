// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Owners of what the C libraries hand out.
#pragma once

#include <infiniband/verbs.h>

#include "handle.hpp"
#include "host/fd.hpp"

namespace krping::memory {

using Pd = Handle<ibv_pd, ibv_dealloc_pd>;
using Mr = Handle<ibv_mr, ibv_dereg_mr>;

}  // namespace krping::memory
