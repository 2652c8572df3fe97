// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which adapters and addresses of the hosts take part.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "fleet/fleet.hpp"
#include "host/rails.hpp"

namespace krping::fleet {
namespace {

std::string network_of(krp_addr address) {
  for (unsigned bit = address.prefix; bit < 8 * sizeof(address.bytes); bit++)
    address.bytes[bit / 8] &= ~(0x80U >> bit % 8);
  return fmt::format("{}/{}", address_text(address), address.prefix);
}

// A routed fabric gives each cable a network of its own, so its hosts share none.
bool is_point_to_point(const Offer& offer) {
  const int host_bits = (offer.address.family == AF_INET ? 32 : 128) - offer.address.prefix;
  return host_bits == 1 || host_bits == 2;
}

// Offers with the same key are taken to reach each other.
std::string fabric_of(const Offer& offer) {
  return is_point_to_point(offer) ? offer.device : network_of(offer.address);
}

bool is_wanted(const Offer& offer, const std::optional<krp_addr>& wanted) {
  return !wanted || krp_net_contains(&*wanted, &offer.address);
}

void take(Host& host, const Offer& offer) {
  host.device = offer.device;
  const bool by_lid = krp_addr_is_any(&offer.address);
  host.address = by_lid ? "" : address_text(offer.address);
  host.network = by_lid ? "InfiniBand" : network_of(offer.address);
}

constexpr const char* kCheckCable = "check its cable and its switch port";

std::optional<Error> lack_of(const std::string& rail, const Inventory& inventory,
                             const std::vector<Offer>& offers) {
  const auto lacks = [](const char* what, const char* next) {
    return Error(ExitCode::fault, "cannot_serve", what, next);
  };
  const auto link = inventory.has_link.find(rail);
  if (link == inventory.has_link.end())
    return lacks("is missing",
                 "run krpingctl doctor there, and compare its devices with another's");
  if (!link->second) return lacks("has no link", kCheckCable);
  if (!offers.empty()) return std::nullopt;
  return lacks("has no address",
               "give its interface an address; krpingctl devices there lists what it has");
}

// An entry for each host that is still there.
std::vector<Host> adapters_on(const std::string& rail, const std::vector<Host>& hosts,
                              const std::vector<Inventory>& inventories,
                              const std::optional<krp_addr>& wanted) {
  std::vector<Host> adapters;
  std::vector<std::vector<Offer>> offers;
  for (HostId id = 0; id < hosts.size(); id++) {
    if (hosts[id].error) continue;
    std::erase_if(offers.emplace_back(inventories[id].offers),
                  [&](const Offer& offer) { return offer.device != rail; });
    adapters.push_back(
        {rail + "@" + hosts[id].name, rail, "", "", lack_of(rail, inventories[id], offers.back())});
  }
  choose_addresses(adapters, std::move(offers), wanted);
  return adapters;
}

}  // namespace

void refuse_dead_ports(std::vector<Host>& hosts, const std::vector<Inventory>& inventories) {
  std::map<std::string, std::set<HostId>> users;
  for (HostId id = 0; id < hosts.size(); id++)
    for (const Offer& offer : inventories[id].offers) users[offer.device].insert(id);
  const auto present = std::ranges::count_if(hosts, [](const Host& host) { return !host.error; });
  for (HostId id = 0; id < hosts.size(); id++)
    for (const auto& [device, is_up] : inventories[id].has_link)
      if (!is_up && !hosts[id].error && 2 * std::ssize(users[device]) > present)
        hosts[id].error.emplace(
            ExitCode::fault, "cannot_serve",
            fmt::format("has no link on {}, unlike most hosts", device),
            fmt::format("{}, or choose another adapter with --device", kCheckCable));
}

void choose_addresses(std::vector<Host>& hosts, std::vector<std::vector<Offer>> offers,
                      const std::optional<krp_addr>& wanted) {
  struct Support {
    std::set<HostId> hosts;
    std::size_t seen = 0;  // the order of first appearance, so that all hosts break a tie alike
  };
  std::map<std::string, Support> networks;
  for (HostId id = 0; id < hosts.size(); id++) {
    if (hosts[id].error) continue;
    std::erase_if(offers[id], [&](const Offer& offer) { return !is_wanted(offer, wanted); });
    for (const Offer& offer : offers[id])
      networks.try_emplace(fabric_of(offer), Support{{}, networks.size()})
          .first->second.hosts.insert(id);
  }
  const auto rank = [&](const Offer& offer) {
    const Support& support = networks[fabric_of(offer)];
    // InfiniBand or point-to-point links win if most hosts have them. By the count alone, one dead
    // link would move all hosts to the front-end network.
    const bool is_usual = 2 * support.hosts.size() > hosts.size();
    return std::tuple(is_usual && krp_addr_is_any(&offer.address),
                      is_usual && is_point_to_point(offer), support.hosts.size(),
                      networks.size() - support.seen);
  };
  for (HostId id = 0; id < hosts.size(); id++) {
    Host& host = hosts[id];
    if (host.error) continue;
    if (offers[id].empty()) {
      host.error.emplace(
          ExitCode::fault, "cannot_serve",
          wanted ? "has no RDMA address in " + network_of(*wanted)
                 : "has only link-local RDMA addresses",
          "give its RDMA interface an address; krpingctl devices there lists what it has");
      continue;
    }
    take(host, *std::ranges::max_element(offers[id], {}, rank));
  }
}

std::vector<Host> split_into_rails(const std::vector<Host>& hosts,
                                   const std::vector<Inventory>& inventories,
                                   const FleetOptions& options) {
  const bool takes_all = options.rails == Words{"all"};
  std::set<std::string> rails;
  for (const std::string& pattern : options.rails) {
    bool found =
        std::ranges::all_of(hosts, [](const Host& host) { return host.error.has_value(); });
    for (const Inventory& inventory : inventories)
      for (const auto& [name, is_up] : inventory.has_link)
        if (matches_rail(pattern, name)) {
          rails.insert(name);
          found = true;
        }
    if (!found)
      throw usage_error(
          "no host has an adapter that --device " + in_quotes(pattern) + " names",
          "use --device all, or names such as mlx5_0 and, for a second port, mlx5_0:2");
  }
  if (rails.size() > kMaxRails)
    throw usage_error(
        fmt::format("--device names {} rails, and the limit is {}", rails.size(), kMaxRails),
        "give it a pattern, such as 'mlx5_[0-7]'");

  std::vector<Host> adapters;
  std::vector<Host> unusable;
  for (const std::string& rail : rails) {
    std::vector<Host> some = adapters_on(rail, hosts, inventories, options.network);
    const auto usable = std::ranges::count_if(some, [](const Host& one) { return !one.error; });
    // Of two hosts, one that can use it shows that the other should.
    const bool is_spare = usable < 2 && 2 * usable < std::ssize(some);
    append(takes_all && is_spare ? unusable : adapters, std::move(some));
  }
  if (adapters.empty()) adapters = std::move(unusable);
  for (const Host& host : hosts)
    if (host.error) adapters.push_back(host);
  return adapters;
}

Words adapters_left_out(const std::vector<Host>& hosts, const std::vector<Inventory>& inventories,
                        const std::vector<Host>& tested) {
  std::set<std::string> known;
  for (const Host& one : tested) known.insert(one.device + "@" + one.machine());
  const bool has_rails = !tested.empty() && !tested.front().rail().empty();
  Words names;
  for (HostId id = 0; id < hosts.size(); id++)
    for (const auto& [rail, is_up] : inventories[id].has_link)
      if (std::string name = rail + "@" + hosts[id].name;
          (is_up || has_rails) && !hosts[id].error && !known.contains(name))
        names.push_back(std::move(name));
  return names;
}

}  // namespace krping::fleet
