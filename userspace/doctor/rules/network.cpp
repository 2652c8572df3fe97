// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Interfaces without RDMA, and routes.
#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "doctor/rules.hpp"
#include "doctor/shell.hpp"

namespace krping::doctor {
namespace {

// Most hosts have such an interface for management. It does harm on an RDMA network, where it
// competes for the route.
void add_plain_interfaces(const Facts& facts, Findings& findings) {
  std::set<std::string> told;
  for (const auto& [interface, address] : facts.caller.addresses) {
    if (!is_routable(address) || !interface_named(facts, interface) || port_on(facts, interface))
      continue;
    Finding finding{"address-without-rdma", Severity::info,
                    fmt::format("{} is on {}, which has no RDMA device, so RDMA cannot use it",
                                address_text(address), interface),
                    make_device(facts, interface)};
    for (const Port& port : facts.ports)
      for (const krp_addr& other : port.addresses)
        if (finding.severity == Severity::info && takes_connections(port) &&
            krp_net_contains(&other, &address)) {
          finding.severity = Severity::warning;
          finding.message +=
              fmt::format("; it shares a network with {}, and may take its traffic", port.device);
        }
    if (told.insert(interface).second || finding.severity != Severity::info)
      findings.push_back(std::move(finding));
  }
}

}  // namespace

Findings network_findings(const Facts& facts) {
  if (facts.ports.empty()) return {no_device(facts)};
  Findings findings = port_findings(facts);
  add_plain_interfaces(facts, findings);
  return findings;
}

Findings route_findings(const Facts& facts, const Path& path) {
  const std::string target = address_text(path.target);
  if (facts.ports.empty()) return {no_device(facts)};
  const auto usable = std::find_if(facts.ports.begin(), facts.ports.end(), [&](const Port& port) {
    return has_link(port) && takes_connections(port) && !port.addresses.empty() &&
           interface_of(facts, port);
  });
  if (krp_addr_is_loopback(&path.target) && usable != facts.ports.end())
    return {{"route-without-rdma", Severity::error,
             target + " is a loopback address, which few RDMA devices serve; use the device's own",
             "krpingctl doctor " + shell_word(address_text(usable->addresses.front()))}};

  if (path.err != 0 || krp_addr_is_loopback(&path.target)) {
    // A port that is down has lost its routes, so that is the likelier cause.
    for (const PortFacts& port : facts.ports)
      for (const krp_addr& own : port.addresses)
        if (takes_connections(port) && krp_net_contains(&own, &path.target))
          if (const auto fault = connection_fault(facts, port, own)) return {*fault};
    if (const auto fault = connection_fault(facts, ""); fault && usable == facts.ports.end())
      return {*fault};
    const std::string cause = fmt::format("there is no route to {} ({})", target,
                                          std::generic_category().message(path.err));
    if (usable == facts.ports.end() || path.target.scope[0] != '\0')
      return {{"no-route", Severity::error, cause, "ip address show"}};
    const std::string& name = interface_of(facts, *usable)->name;
    return {{"no-route", Severity::error,
             fmt::format("{}; if it is on the link of {}, the command adds one", cause, name),
             as_root(facts, {fmt::format("ip route add {} dev {}", target, shell_word(name))})}};
  }

  const PortFacts* port = port_on(facts, path.interface);
  if (port) {
    const auto fault = connection_fault(facts, *port, path.source);
    return fault ? Findings{*fault} : Findings{};
  }
  if (const auto fault = connection_fault(facts, "");
      fault && usable == facts.ports.end() && fault->id == "namespace")
    return {*fault};
  return {{"route-without-rdma", Severity::error,
           fmt::format("{} is reached through {}, which has no RDMA device; use an address on an "
                       "RDMA network, or give {} a device",
                       target, path.interface, path.interface),
           make_device(facts, path.interface)}};
}

}  // namespace krping::doctor
