// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "check/catalogue.hpp"

namespace krping::check {

// A probe that combines what the catalogue tries apart. It is the same wherever it is drawn, for
// the same seed, number and limits.
std::string random_probe(const Device& device, std::uint64_t seed, std::uint64_t number);

}  // namespace krping::check
