// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Userspace verbs for a probe. Regions are plain ranges, made and freed by a call.
#pragma once

struct krp_probe_ops;

namespace krping::user {

const krp_probe_ops& probe_ops();

}  // namespace krping::user
