// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The one judge of any probe, for `run`, `check` and --explore alike.
#pragma once

#include "check/judgement.hpp"
#include "check/probe.hpp"
#include "engine/engine.hpp"

namespace krping::check {

// A skip if the observations end early, and show nothing wrong until then.
Judgement judge(const Program& program, Observations seen);

// Any run that is over: a probe by the model, and other kinds by their own result.
Judgement judge(const Run& run);

}  // namespace krping::check
