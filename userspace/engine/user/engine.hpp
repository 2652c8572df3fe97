// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The engine on librdmacm and libibverbs. It needs neither root nor the module.
#pragma once

#include <memory>

#include "engine/engine.hpp"

namespace krping {

// Its runs are threads of this process, so fork() before the first one starts, if at all.
std::unique_ptr<Engine> make_user_engine();

}  // namespace krping
