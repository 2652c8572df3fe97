// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What keeps a port from making connections, and whether that matters on this host.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "doctor/rules.hpp"
#include "doctor/shell.hpp"

namespace krping::doctor {
namespace {

// rxe is known to ignore namespaces up to Linux 6.12, and to honour them in 7.3.
constexpr long kRxeNamespacesMajor = 7;

// In switchdev mode the ports are raw too, but there is one for each vport.
bool has_roce_off(const Facts& facts, const Port& port) {
  return port.transport == "raw Ethernet" && port.driver == "mlx5_core" &&
         std::ranges::count(facts.ports, port.device, &Port::device) == 1;
}

Finding connectionless_port(const Facts& facts, const Port& port) {
  if (!has_roce_off(facts, port))
    return {"no-connections", Severity::error,
            fmt::format("{} {}, so krpingctl cannot test it", port_name(port),
                        lack_of_connections(port)),
            "ibv_devinfo -d " + shell_word(port.device), port.device};
  const std::string function = "pci/" + shell_word(device_named(facts, port.device)->pci.address);
  return {"roce-off", Severity::error,
          port_name(port) +
              " has RoCE switched off, so it carries only raw Ethernet. The command reloads the "
              "adapter, which interrupts its traffic; a virtual function needs its host's consent",
          as_root(facts, {"devlink dev param set " + function +
                              " name enable_roce value true cmode driverinit",
                          "devlink dev reload " + function}),
          port.device};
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

Finding down_port(const Facts& facts, const Port& port) {
  const std::string down = port_name(port) + " is down: ";
  if (port.transport == "InfiniBand" && (port.state == "init" || port.state == "armed"))
    return {"port-down", Severity::error,
            down + "it has a link, but no subnet manager has configured it",
            as_root(facts,
                    {port.driver == "hfi1" ? "systemctl start opafm" : "systemctl start opensm"}),
            port.device};
  return {"port-down", Severity::error,
          down + "its state is " + port.state + "; check its cable and the switch's port",
          "rdma link show " + shell_word(fmt::format("{}/{}", port.device, port.number)),
          port.device};
}

std::optional<Finding> down_interface(const Facts& facts, const Port& port) {
  const Interface* interface = interface_of(facts, port);
  const bool ipoib = port.transport == "InfiniBand";
  // An IPoIB interface stays off until someone configures it.
  if (!interface || (ipoib && !has_routable_address(facts, interface->name))) return std::nullopt;
  const auto down = [&](const std::string& why, const std::string& next) {
    return Finding{"port-down", Severity::error,
                   port_name(port) + (ipoib ? " is active, but " : " is down: ") + why, next,
                   port.device};
  };
  if (!interface->up)
    return down("its interface " + interface->name + " is switched off",
                switch_on(facts, port, interface->name));
  // siw calls its port active without a carrier.
  if (interface->carrier) return std::nullopt;
  return down(interface->name + " has no carrier; check " +
                  (ipoib ? "that the subnet manager gives its partition an IPoIB group"
                         : "its cable and the switch's port"),
              "ip link show dev " + shell_word(interface->name));
}

// The kernel gives a bond's GIDs only to its active member, so one port with the GID is enough.
bool any_port_has_gid(const Facts& facts, const krp_addr& address) {
  return std::ranges::any_of(facts.ports, [&](const PortFacts& port) {
    return port.transport == "RoCE" && has_address(port.addresses, address) &&
           !has_address(port.without_gid, address);
  });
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
  if (std::none_of(port.addresses.begin(), port.addresses.end(), is_routable)) {
    std::vector<std::string> commands{"ip address add \"$address\" dev " + word};
    if (!interface->up) commands.push_back("ip link set dev " + word + " up");
    return finding(
        "no-address",
        fmt::format("has no IP address on {}{}, which the connection manager needs; the "
                    "command asks for one",
                    interface->name, port.addresses.empty() ? "" : " but a link-local one"),
        "printf 'ADDRESS/BITS: ' && read -r address && " + as_root(facts, commands));
  }
  const auto lacking = std::ranges::find_if_not(
      port.without_gid, [&](const krp_addr& one) { return any_port_has_gid(facts, one); });
  if (port.transport == "RoCE" ? lacking == port.without_gid.end() : port.has_gid)
    return std::nullopt;
  if (port.transport != "RoCE")
    return finding("no-gid", "has no GID; check its firmware's GUID", query);
  // Setting the MAC address, even to itself, makes the kernel fill the table afresh.
  return finding(
      "no-gid",
      fmt::format(
          "has no GID for {}, as when its table is or was full. Remove any spare addresses; "
          "the command then refills the table, which breaks open connections",
          address_text(*lacking)),
      as_root(facts,
              {fmt::format("ip link set dev {} address {}", word, shell_word(interface->mac))}));
}

std::optional<Finding> link_fault(const Facts& facts, const PortFacts& port) {
  if (!takes_connections(port)) return connectionless_port(facts, port);
  // An InfiniBand link owes nothing to any interface, in whichever namespace.
  if (port.transport == "InfiniBand" && !has_link(port)) return down_port(facts, port);
  auto finding = foreign_port(facts, port);
  if (!finding) finding = down_interface(facts, port);
  if (!finding && !has_link(port)) finding = down_port(facts, port);
  if (!finding) finding = failed_qp1(facts, port);
  return finding;
}

std::optional<Finding> port_fault(const Facts& facts, const PortFacts& port) {
  const auto finding = link_fault(facts, port);
  return finding ? finding : unaddressed_port(facts, port);
}

// A port that lacks the GID of one address still connects from the others.
bool connects(const Facts& facts, const PortFacts& port) {
  const auto fault = port_fault(facts, port);
  return !fault || (fault->id == "no-gid" && port.has_gid);
}

// Someone has given it an address or a cable, or has made it, so its faults matter.
bool is_in_use(const Facts& facts, const PortFacts& port) {
  return takes_connections(port) &&
         (port.cabled || std::ranges::any_of(port.addresses, is_routable) ||
          (device_named(facts, port.device)->software && interface_of(facts, port)));
}

// MPI, NCCL, libfabric and DPDK use such a port with no IP address and no connection manager.
bool works_without_ip(const Facts& facts, const PortFacts& port) {
  if (!takes_connections(port)) return !has_roce_off(facts, port);
  return port.transport == "InfiniBand" && has_link(port) && port.has_gid &&
         !is_in_use(facts, port);
}

bool is_ours(const Facts& facts, const Port& port) {
  return !is_withheld(facts, *device_named(facts, port.device));
}

}  // namespace

bool is_spare(const Facts& facts, const Device& device) {
  return std::ranges::none_of(facts.ports, [&](const PortFacts& port) {
    return port.device == device.name && (is_in_use(facts, port) || works_without_ip(facts, port));
  });
}

Findings port_findings(const Facts& facts) {
  bool any_works = false;
  bool any_wanted = false;
  for (const PortFacts& port : facts.ports) {
    if (!is_ours(facts, port)) continue;
    const bool without_ip = works_without_ip(facts, port);
    any_works = any_works || connects(facts, port) || (without_ip && takes_connections(port));
    any_wanted = any_wanted || without_ip || is_in_use(facts, port);
  }
  Findings findings;
  for (const PortFacts& port : facts.ports) {
    auto finding = is_ours(facts, port) ? port_fault(facts, port) : std::nullopt;
    if (!finding) continue;
    if (is_in_use(facts, port))
      finding->severity = any_works ? Severity::warning : Severity::error;
    else
      finding->severity = any_wanted ? Severity::info : Severity::error;
    findings.push_back(*finding);
  }
  return findings;
}

std::optional<Finding> connection_fault(const Facts& facts, const std::string& device) {
  if (facts.ports.empty()) return no_device(facts);
  const auto merit = [&](const PortFacts& port) {
    return std::tuple(is_ours(facts, port), is_in_use(facts, port), takes_connections(port),
                      has_link(port));
  };
  const PortFacts* meant = nullptr;
  for (const PortFacts& port : facts.ports) {
    if (!device.empty() && port.device != device) continue;
    if (device.empty() ? connects(facts, port) : !port_fault(facts, port)) return std::nullopt;
    if (!meant || merit(port) > merit(*meant)) meant = &port;
  }
  return meant ? port_fault(facts, *meant) : std::nullopt;
}

std::optional<Finding> connection_fault(const Facts& facts, const PortFacts& port,
                                        const krp_addr& source) {
  if (auto finding = link_fault(facts, port)) return finding;
  if (source.family != 0 && port.has_gid && !has_address(port.without_gid, source))
    return std::nullopt;
  return unaddressed_port(facts, port);
}

}  // namespace krping::doctor
