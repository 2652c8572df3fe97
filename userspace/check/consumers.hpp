// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a check's verdicts mean for the kernel's storage drivers.
#pragma once

#include "check/findings.hpp"

namespace krping::check {

// "yes", "no" or "unknown" for NVMe-oF and NFS/RDMA.
std::vector<Answer> storage(const std::vector<Result>& results);

}  // namespace krping::check
