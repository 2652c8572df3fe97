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
Findings port_findings(const Facts& facts);  // a part of network_findings()
Findings route_findings(const Facts& facts, const Path& path);
Findings verbs_findings(const Facts& facts);
Findings memlock_findings(const Facts& facts, std::optional<std::uint64_t> to_lock);
Findings our_module_findings(const Facts& facts);
Findings upper_module_findings(const Facts& facts);
Findings dat_findings(const Facts& facts);
Findings dma_findings(const Facts& facts);

// Why no connection can be made through `device`, or through any if that is empty. It is the fault
// of the port that was most likely meant, as an error even if the port is a spare one.
std::optional<Finding> connection_fault(const Facts& facts, const std::string& device);
// Why none can be made through this port from `source`, whose family is 0 if there is no address.
std::optional<Finding> connection_fault(const Facts& facts, const PortFacts& port,
                                        const krp_addr& source);
// Whether nothing suggests that anyone uses the device.
bool is_spare(const Facts& facts, const Device& device);

// For a host without ports.
Finding no_device(const Facts& facts);
Finding other_namespace(const Facts& facts, const std::string& evidence, const std::string& device);
// A whole command that gives an interface RDMA or, if none can, lists the interfaces that have it.
std::string make_device(const Facts& facts, const std::string& interface);

}  // namespace krping::doctor
