// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/route.hpp"

#include <fmt/format.h>

#include <cstring>

namespace krping {
namespace {

int nearness(const krp_addr& theirs, const krp_addr& ours) {
  if (theirs.family != ours.family ||
      krp_addr_is_link_local(&theirs) != krp_addr_is_link_local(&ours))
    return 0;
  if (theirs.scope[0] != '\0' && std::strcmp(theirs.scope, ours.scope) != 0) return 1;
  return same_address(theirs, ours) ? 3 : krp_net_contains(&ours, &theirs) ? 2 : 1;
}

std::vector<krp_addr> all_addresses(const std::vector<Port>& ports) {
  std::vector<krp_addr> all;
  for (const Port& port : ports)
    all.insert(all.end(), port.addresses.begin(), port.addresses.end());
  return all;
}

// An address of this host: that of `host` if given, on --device if given.
krp_addr local_address(const std::optional<std::string>& host, const Arguments& args,
                       const std::vector<Port>& ports) {
  const auto device = args.text("device");
  const std::vector<krp_addr> named = host ? resolve(*host) : std::vector<krp_addr>{};
  if (host && !device) return *nearest_pair(named, all_addresses(ports)).address;

  const auto ours = usable_addresses(device ? ports_named(ports, *device) : ports);
  if (!host) return ours.front();
  const Route pair = nearest_pair(named, ours);
  if (pair.source && same_address(*pair.source, *pair.address)) return *pair.source;
  throw usage_error(fmt::format("{} is not an address of {}", in_quotes(*host), in_quotes(*device)),
                    "give only one of them; krpingctl devices lists the addresses");
}

}  // namespace

Route nearest_pair(const std::vector<krp_addr>& theirs, const std::vector<krp_addr>& ours) {
  Route route{theirs.front()};
  int best = 0;
  for (const krp_addr& far : theirs)
    for (const krp_addr& near : ours)
      if (const int score = nearness(far, near); score > best) {
        best = score;
        route = {far, near};
      }
  return route;
}

Route client_route(const Arguments& args, const std::vector<Port>& ports) {
  std::optional<std::string> host;
  if (!args.operands.empty()) host = args.operands.front();
  if (!host && !args.has("loopback"))
    throw usage_error("no HOST is given",
                      "name a host that runs krpingctl serve, or add --loopback to test this one");
  const std::vector<krp_addr> theirs =
      args.has("loopback") ? std::vector{local_address(host, args, ports)} : resolve(*host);

  if (const auto source = args.text("source")) {
    const krp_addr ours = local_address(source, args, ports);
    return {nearest_pair(theirs, {ours}).address, ours};
  }
  const auto device = args.text("device");
  // The kernel's routes then choose the source.
  if (!device || args.has("loopback")) return {nearest_pair(theirs, all_addresses(ports)).address};

  Route route = nearest_pair(theirs, usable_addresses(ports_named(ports, *device)));
  if (!route.source)
    throw Error(ExitCode::cannot_run, "EADDRNOTAVAIL",
                fmt::format("{} has no address that could reach {}", in_quotes(*device),
                            address_text(*route.address)),
                "use an address of the same IP version; krpingctl devices lists its own");
  if (route.address->scope[0] == '\0')
    std::memcpy(route.address->scope, route.source->scope, sizeof(route.source->scope));
  return route;
}

Route server_route(const Arguments& args, const std::vector<Port>& ports) {
  if (!args.has("bind") && !args.has("device")) return {};
  return {local_address(args.text("bind"), args, ports)};
}

}  // namespace krping
