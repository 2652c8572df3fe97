// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reads facts and changes nothing: it loads no module and sends no packet to a peer.
#pragma once

#include <functional>

#include "doctor/facts.hpp"

namespace krping::doctor {

Caller this_caller();
Path find_path(const krp_addr& target, const Caller& caller);

using Resolver = std::function<std::optional<krp_addr>(const std::string& name)>;
std::optional<krp_addr> ask_resolver(const std::string& name);

// `root` goes before every path: empty for this host, or the folder of a recorded tree.
Facts gather(const std::string& root, Caller caller, const Resolver& resolver = ask_resolver);

// Their parts.
std::set<std::string> devices_with_failed_qp1();
void gather_devices(const std::string& root, Facts& facts);
void gather_pci(const std::string& root, Facts& facts);
void gather_modules(const std::string& root, Facts& facts);
void gather_dat(const std::string& root, const Resolver& resolver, Facts& facts);

}  // namespace krping::doctor
