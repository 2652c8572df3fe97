// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Devices, ports, addresses, namespaces and routes.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "doctor/rules.hpp"
#include "doctor/shell.hpp"

namespace krping::doctor {
namespace {

// rxe is known to ignore namespaces up to Linux 6.12, and to honour them in 7.3.
constexpr long kRxeNamespacesMajor = 7;

const Interface* interface_named(const Facts& facts, const std::string& name) {
  for (const Interface& interface : facts.caller.interfaces)
    if (interface.name == name) return &interface;
  return nullptr;
}

const Interface* interface_of(const Facts& facts, const Port& port) {
  for (const std::string& name : port.interfaces)
    if (const Interface* interface = interface_named(facts, name)) return interface;
  return nullptr;
}

const Device* device_named(const Facts& facts, const std::string& name) {
  for (const Device& device : facts.devices)
    if (device.name == name) return &device;
  return nullptr;
}

bool is_routable(const krp_addr& address) {
  return !krp_addr_is_link_local(&address) && !krp_addr_is_loopback(&address);
}

std::string software_device(const Facts& facts, const std::string& type,
                            const std::string& interface) {
  int number = 0;
  while (device_named(facts, type + std::to_string(number))) number++;
  return as_root(facts, {type == "rxe" ? "modprobe rdma_rxe" : "modprobe siw",
                         fmt::format("rdma link add {0}{1} type {0} netdev {2}", type, number,
                                     shell_word(interface))});
}

// The RDMA half of an adapter's driver, if it has one that is installed and not loaded.
std::string idle_driver(const Facts& facts, const std::string& name) {
  const Interface* interface = interface_named(facts, name);
  const Family* family = interface ? family_of(interface->driver) : nullptr;
  const std::string module(family ? family->module : "");
  return facts.modules.files.contains(module) && !facts.modules.loaded.contains(module) ? module
                                                                                        : "";
}

Finding other_namespace(const Facts& facts, const std::string& evidence,
                        const std::string& device) {
  return {
      "namespace", Severity::error,
      evidence + "; work in the host's network namespace, or give a container the host's network",
      as_root(facts, {"nsenter -t 1 -m -n"}), device};
}

Finding no_device(const Facts& facts) {
  if (!facts.initial_namespace && facts.exclusive_devices)
    return other_namespace(
        facts,
        "RDMA devices are exclusive to a network namespace on this host, and this one has none",
        "");

  const auto merit = [&](const Interface& one) {
    const auto& all = facts.caller.addresses;
    const bool has_address = std::any_of(all.begin(), all.end(), [&](const InterfaceAddress& own) {
      return own.interface == one.name && is_routable(own.address);
    });
    return std::tuple(!idle_driver(facts, one.name).empty(), one.ethernet, one.carrier,
                      has_address);
  };
  const auto& all = facts.caller.interfaces;
  const auto best = std::max_element(
      all.begin(), all.end(), [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
  if (best == all.end())
    return {"no-device", Severity::error,
            "this host has no RDMA device, and no network interface to make a software one on",
            as_root(facts, {"ip link add krping0 up type dummy"}) + " && " +
                software_device(facts, "rxe", "krping0")};

  const std::string module = idle_driver(facts, best->name);
  return {"no-device", Severity::error,
          module.empty()
              ? fmt::format("this host has no RDMA device. A software one works on {}: rxe speaks "
                            "RoCE, and for iWARP there is siw ({})",
                            best->name, software_device(facts, "siw", best->name))
              : fmt::format("this host has no RDMA device: {} has the driver {}, whose RDMA half, "
                            "{}, is not loaded",
                            best->name, best->driver, module),
          make_device(facts, best->name)};
}

std::optional<Finding> foreign_port(const Facts& facts, const Port& port) {
  if (facts.initial_namespace) return std::nullopt;
  if (!interface_of(facts, port))
    return other_namespace(
        facts,
        port_name(port) + " is visible, but none of its interfaces is in this network namespace",
        port.device);
  if (device_named(facts, port.device)->provider == "rxe" &&
      std::strtol(facts.release.c_str(), nullptr, 10) < kRxeNamespacesMajor)
    return other_namespace(facts,
                           fmt::format("{} is an rxe device, which on Linux {} routes only in the "
                                       "initial network namespace",
                                       port.device, facts.release),
                           port.device);
  return std::nullopt;
}

std::string remake_rxe(const Facts& facts, const Port& port, const std::string& interface) {
  const std::string device = shell_word(port.device);
  return as_root(
      facts, {"rdma link del " + device,
              fmt::format("rdma link add {} type rxe netdev {}", device, shell_word(interface))});
}

std::string switch_on(const Facts& facts, const Port& port, const std::string& interface) {
  const std::string up = as_root(facts, {"ip link set dev " + shell_word(interface) + " up"});
  // On Linux 6.12, rxe's port would come back with a failed QP 1.
  const bool is_rxe = device_named(facts, port.device)->provider == "rxe";
  return is_rxe ? up + " && " + remake_rxe(facts, port, interface) : up;
}

std::optional<Finding> failed_qp1(const Facts& facts, const Port& port) {
  const Interface* interface = interface_of(facts, port);
  if (!interface || !facts.caller.failed_qp1.contains(port.device)) return std::nullopt;
  return Finding{"qp1-failed", Severity::error,
                 port_name(port) +
                     " is active, but its QP 1 is in the error state, so every new connection "
                     "times out. rxe leaves it so after its link was set down or this host dropped "
                     "a packet; the command makes the device afresh, which breaks open connections",
                 remake_rxe(facts, port, interface->name), port.device};
}

std::optional<Finding> down_port(const Facts& facts, const Port& port) {
  const auto down = [&](const std::string& why, const std::string& next) {
    return Finding{"port-down", Severity::error, port_name(port) + " is down: " + why, next,
                   port.device};
  };
  const Interface* interface = interface_of(facts, port);
  const bool active = port.state == "active";
  if (port.transport == "InfiniBand" && (port.state == "init" || port.state == "armed"))
    return down("it has a link, but no subnet manager has configured it",
                as_root(facts, {"systemctl start opensm"}));
  if (interface && !interface->up && (active || port.transport != "InfiniBand"))
    return down("its interface " + interface->name + " is switched off",
                switch_on(facts, port, interface->name));
  // siw calls its port active without a carrier.
  if (interface && !interface->carrier)
    return down(interface->name + " has no carrier; check its cable and the switch's port",
                "ip link show dev " + shell_word(interface->name));
  if (active) return std::nullopt;
  return down("its state is " + port.state + "; check its cable and the switch's port",
              "rdma link show " + shell_word(fmt::format("{}/{}", port.device, port.number)));
}

std::optional<Finding> unaddressed_port(const Facts& facts, const PortFacts& port) {
  const auto finding = [&](const char* id, const std::string& what, const std::string& next) {
    return Finding{id, Severity::error, port_name(port) + " " + what, next, port.device};
  };
  const Interface* interface = interface_of(facts, port);
  const std::string query = "ibv_devinfo -v -d " + shell_word(port.device);
  if (!interface && port.transport == "InfiniBand")
    return finding("no-address",
                   "has no IPoIB interface, and the connection manager needs an IP address",
                   as_root(facts, {"modprobe ib_ipoib"}));
  if (!interface) return finding("no-address", "has no network interface, so no IP address", query);
  const std::string word = shell_word(interface->name);
  if (std::none_of(port.addresses.begin(), port.addresses.end(), is_routable))
    return finding(
        "no-address",
        fmt::format("has no IP address on {}{}; the command asks for one", interface->name,
                    port.addresses.empty() ? "" : " but a link-local one"),
        "printf 'ADDRESS/BITS: ' && read -r address && " +
            as_root(facts, {"ip address add \"$address\" dev " + word}));
  if (port.has_gid && port.without_gid.empty()) return std::nullopt;
  if (port.transport != "RoCE")
    return finding("no-gid", "has no GID; check its firmware's GUID", query);
  // Setting the MAC address, even to itself, makes the kernel fill the table afresh.
  return finding(
      "no-gid",
      fmt::format("has no GID{}, as when its table is or was full. Remove any spare addresses; "
                  "the command then refills the table, which breaks open connections",
                  port.without_gid.empty() ? "" : " for " + address_text(port.without_gid.front())),
      as_root(facts,
              {fmt::format("ip link set dev {} address {}", word, shell_word(interface->mac))}));
}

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
        if (finding.severity == Severity::info && krp_net_contains(&other, &address)) {
          finding.severity = Severity::warning;
          finding.message +=
              fmt::format("; it shares a network with {}, and may take its traffic", port.device);
        }
    if (told.insert(interface).second || finding.severity != Severity::info)
      findings.push_back(std::move(finding));
  }
}

}  // namespace

const PortFacts* port_on(const Facts& facts, const std::string& interface) {
  const PortFacts* found = nullptr;
  for (const PortFacts& port : facts.ports)
    if (std::count(port.interfaces.begin(), port.interfaces.end(), interface) > 0 &&
        (!found || found->state != "active"))
      found = &port;
  return found;
}

std::string make_device(const Facts& facts, const std::string& interface) {
  if (const std::string module = idle_driver(facts, interface); !module.empty())
    return as_root(facts, {"modprobe " + module});
  const Interface* known = interface_named(facts, interface);
  const auto& files = facts.modules.files;
  const bool siw =
      (known && !known->ethernet) || (!files.contains("rdma_rxe") && files.contains("siw"));
  return software_device(facts, siw ? "siw" : "rxe", interface);
}

Findings network_findings(const Facts& facts) {
  if (facts.ports.empty()) return {no_device(facts)};
  Findings findings;
  bool any_works = false;
  for (const PortFacts& port : facts.ports) {
    auto finding = foreign_port(facts, port);
    if (!finding) finding = down_port(facts, port);
    if (!finding) finding = failed_qp1(facts, port);
    if (!finding) finding = unaddressed_port(facts, port);
    any_works = any_works || !finding || (finding->id == "no-gid" && port.has_gid);
    if (finding) findings.push_back(*finding);
  }
  // Spare ports are common.
  for (Finding& finding : findings)
    if (any_works) finding.severity = Severity::warning;
  add_plain_interfaces(facts, findings);
  return findings;
}

Findings route_findings(const Facts& facts, const Path& path) {
  const std::string target = address_text(path.target);
  if (facts.ports.empty()) return {no_device(facts)};
  const auto usable = std::find_if(facts.ports.begin(), facts.ports.end(), [&](const Port& port) {
    return port.state == "active" && !port.addresses.empty() && interface_of(facts, port);
  });
  if (krp_addr_is_loopback(&path.target) && usable != facts.ports.end())
    return {{"route-without-rdma", Severity::error,
             target + " is a loopback address, which few RDMA devices serve; use the device's own",
             "krpingctl doctor " + shell_word(address_text(usable->addresses.front()))}};

  if (path.err != 0 || krp_addr_is_loopback(&path.target)) {
    // A port that is down has lost its routes, so that is the likelier cause.
    for (Finding finding : network_findings(facts))
      for (const Port& port : facts.ports)
        if (finding.device == port.device &&
            (usable == facts.ports.end() ||
             std::any_of(port.addresses.begin(), port.addresses.end(), [&](const krp_addr& own) {
               return krp_net_contains(&own, &path.target);
             }))) {
          finding.severity = Severity::error;
          return {finding};
        }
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
  if (!port) {
    const Findings others = network_findings(facts);
    if (usable == facts.ports.end() && !others.empty() && others[0].id == "namespace")
      return {others[0]};
    return {{"route-without-rdma", Severity::error,
             fmt::format("{} is reached through {}, which has no RDMA device; use an address on an "
                         "RDMA network, or give {} a device",
                         target, path.interface, path.interface),
             make_device(facts, path.interface)}};
  }
  auto finding = foreign_port(facts, *port);
  if (!finding) finding = down_port(facts, *port);
  if (!finding) finding = failed_qp1(facts, *port);
  const auto is_source = [&](const krp_addr& one) { return same_address(one, path.source); };
  if (!finding && (path.source.family == 0 || !port->has_gid ||
                   std::any_of(port->without_gid.begin(), port->without_gid.end(), is_source)))
    finding = unaddressed_port(facts, *port);
  return finding ? Findings{*finding} : Findings{};
}

}  // namespace krping::doctor
