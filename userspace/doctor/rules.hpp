// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// From facts to findings. Nothing here reads the system.
#pragma once

#include "doctor/facts.hpp"
#include "doctor/finding.hpp"

namespace krping::doctor {

// All of the below but the route, the gravest first. `to_lock` is what the user's job registers.
Findings diagnose(const Facts& facts, std::optional<std::uint64_t> to_lock = std::nullopt);
void sort_gravest_first(Findings& findings);

Findings network_findings(const Facts& facts);
Findings route_findings(const Facts& facts, const Path& path);
Findings verbs_findings(const Facts& facts);
Findings memlock_findings(const Facts& facts, std::optional<std::uint64_t> to_lock);
Findings our_module_findings(const Facts& facts);
Findings upper_module_findings(const Facts& facts);
Findings dat_findings(const Facts& facts);
Findings dma_findings(const Facts& facts);

// The RDMA port over an interface, an active one if there is a choice; or null.
const PortFacts* port_on(const Facts& facts, const std::string& interface);
// A whole command that gives an interface RDMA.
std::string make_device(const Facts& facts, const std::string& interface);

}  // namespace krping::doctor
