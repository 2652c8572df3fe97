// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// From a probe that shows a fault to a smaller one that shows it too.
#pragma once

#include <functional>
#include <string>

namespace krping::check {

// `shows` is asked at most `tries` times, and only about strings that parse. `step` is where the
// fault showed.
std::string shrink(const std::string& probe, std::size_t step,
                   const std::function<bool(const std::string&)>& shows, unsigned int tries);

}  // namespace krping::check
