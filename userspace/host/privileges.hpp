// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

namespace krping {

// Whether the limit on locked memory spares this process.
bool locks_freely();

}  // namespace krping
