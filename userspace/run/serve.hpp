// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A server in the foreground, and any run in the background.
#pragma once

#include "run/sweep.hpp"

namespace krping {

// Until a persistent server is stopped, or another has served its client.
void serve(Engine& engine, const Step& step, Watch watch, const Wording& wording);

// Throws a usage error if other flags would then do nothing.
bool wants_detach(const Arguments& args);

// Returns once it has started. The user engine's is a process, which logs to syslog.
void detach(krp_engine kind, const Step& step, Output& out, const Wording& wording);

}  // namespace krping
