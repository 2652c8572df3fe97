// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Runs a plan's steps one after the other, and prints them as they end.
#pragma once

#include "run/follow.hpp"
#include "run/style.hpp"
#include "run/thresholds.hpp"

namespace krping {

using Wording = std::function<Error(const Error&)>;

// Throws the first fault, or else what ended the sweep early. Any error passes through `wording`.
void sweep(Engine& engine, const Plan& plan, const Thresholds& thresholds, const Watch& watch,
           const Wording& wording, const SweepStyle& style = {});

}  // namespace krping
