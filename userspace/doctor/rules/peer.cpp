// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which end or path is at fault, from trials that differ in one thing each.
#include "doctor/peer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "doctor/rules.hpp"
#include "doctor/shell.hpp"

namespace krping::doctor {
namespace {

const char* end_name(krp_engine engine) {
  return engine == KRP_ENGINE_KERNEL ? "kernel" : "userspace";
}

std::string on_peer(const Peer& peer, const std::string& command) {
  return fmt::format("ssh {} {}", shell_word(address_text(peer.path.target)), command);
}

std::string repeat(const Facts& facts, const Trial& trial) {
  const std::string command = "krpingctl run " + shell_word(trial.outcome.run.options + ",debug");
  return trial.engine == KRP_ENGINE_KERNEL ? as_root(facts, {command}) : command + " --engine user";
}

// The same trial with this host's other engine.
const Trial* twin_of(const std::vector<Trial>& trials, const Trial& trial) {
  for (const Trial& other : trials)
    if (other.engine != trial.engine && other.leg == trial.leg && other.port == trial.port)
      return &other;
  return nullptr;
}

bool passed(const Trial* trial) { return trial != nullptr && !trial->outcome.error; }

const Trial* find(const std::vector<Trial>& trials, krp_engine engine, Leg leg,
                  std::uint64_t port) {
  for (const Trial& trial : trials)
    if (trial.engine == engine && trial.leg == leg && trial.port == port) return &trial;
  return nullptr;
}

// The same trial, passed with another server over the same path; or null.
const Trial* other_server(const std::vector<Trial>& trials, const Trial& trial) {
  for (const Trial& other : trials)
    if (other.engine == trial.engine && other.leg == trial.leg && passed(&other)) return &other;
  return nullptr;
}

bool own_transfers_fail(const std::vector<Trial>& trials, const Trial& trial) {
  return std::any_of(trials.begin(), trials.end(), [&](const Trial& other) {
    return other.engine == trial.engine && other.port == trial.port && !passed(&other) &&
           (other.leg == Leg::outward || other.leg == Leg::inward);
  });
}

std::string serve_on(const Peer& peer, std::uint64_t port) {
  return on_peer(peer, fmt::format("krpingctl serve --engine user --detach --port {}", port));
}

// With the engine that the trial met there.
std::string loopback_on(const Peer& peer, const Trial& trial) {
  const std::string ping =
      "krpingctl ping --loopback --size 16K " + shell_word(address_text(peer.path.target));
  const bool user = std::string_view(trial.outcome.run.result.peer.host.engine) == "user";
  return on_peer(peer, user ? ping + " --engine user" : "sudo " + ping);
}

// It has its port, so ours needs another.
Finding foreign_server(const Peer& peer, std::uint64_t port) {
  const std::uint64_t spare = port == KRP_DEFAULT_PORT ? port + 1 : KRP_DEFAULT_PORT;
  return {
      "peer-not-ours", Severity::info,
      fmt::format("the server at port {} is rping or krping, which tells nothing of its end", port),
      fmt::format("{} && krpingctl doctor {} --port {}", serve_on(peer, spare),
                  shell_word(address_text(peer.path.target)), spare)};
}

std::optional<Finding> peer_at_fault(const Peer& peer, const std::vector<Trial>& trials,
                                     const Trial& trial, const Error& error) {
  const std::string host = address_text(peer.path.target);
  const std::string engine = static_cast<const char*>(trial.outcome.run.result.peer.host.engine);
  std::string why;
  if (passed(find(trials, trial.engine, Leg::outward, trial.port)) &&
      passed(find(trials, trial.engine, Leg::inward, trial.port)))
    why = "its READs and WRITEs fail where this end's pass";
  else if (const Trial* other = other_server(trials, trial))
    why = fmt::format("the server at port {} passes the same trial", other->port);
  else
    return std::nullopt;
  return Finding{"peer-end", Severity::error,
                 fmt::format("the {}{}end at {} port {} is at fault, since {}: {}", engine,
                             engine.empty() ? "" : " ", host, trial.port, why, error.what()),
                 loopback_on(peer, trial)};
}

Finding unconnected(const Peer& peer, const Trial& trial, const Error& error) {
  const std::string host = address_text(peer.path.target);
  if (error.code == "ECONNREFUSED" &&
      std::string_view(error.what()).find("no server") != std::string_view::npos)
    return {"peer-no-server", Severity::error,
            fmt::format("this end works and {} answers, but no server listens at port {} there",
                        host, trial.port),
            serve_on(peer, trial.port)};
  if (error.code == "ECONNREFUSED" || error.code == "EPROTO")
    return {"peer-end", Severity::error,
            fmt::format("the server at {} is at fault: {}; {}", host, error.what(), error.next),
            on_peer(peer, "krpingctl list")};
  return {
      "peer-unreachable", Severity::error,
      fmt::format(
          "this end works by loopback, so the path from {} or the host {} is at fault: {}. Check "
          "the cable, the firewall, and that it has an RDMA device of the same transport",
          peer.path.interface, host, error.what()),
      on_peer(peer, "krpingctl doctor " + shell_word(address_text(peer.path.source)))};
}

Finding blame(const Facts& facts, const Peer& peer, const std::vector<Trial>& trials,
              const Trial& trial, const Error& error) {
  const std::string host = address_text(peer.path.target);
  const bool twin_passed = passed(twin_of(trials, trial));
  if (trial.leg == Leg::loopback)
    return {"local-end", Severity::error,
            fmt::format("this host's {} end is at fault, since it fails even by loopback{}: {}",
                        end_name(trial.engine), twin_passed ? ", where the other passes" : "",
                        error.what()),
            repeat(facts, trial)};

  // Where the server lacks something, it says so.
  const krp_failure& failure = trial.outcome.run.result.failure;
  const bool lost = error.code == "ETIMEDOUT" || error.code == "ECONNRESET";
  if (failure.end == KRP_ROLE_SERVER && !lost && !is_damage(error))
    return {"peer-end", Severity::error,
            fmt::format("the server at {} is at fault: {}; {}", host, error.what(), error.next),
            on_peer(peer, "krpingctl doctor")};
  if (twin_passed)
    return {"local-end", Severity::error,
            fmt::format(
                "this host's {} end is at fault, since the other passes the same trial with {}: {}",
                end_name(trial.engine), host, error.what()),
            repeat(facts, trial)};
  if (!has_run(trial.outcome.run.result) && trial.leg == Leg::connect)
    return unconnected(peer, trial, error);
  if (const auto finding = peer_at_fault(peer, trials, trial, error)) return *finding;

  const std::string way = trial.leg == Leg::outward  ? "to"
                          : trial.leg == Leg::inward ? "from"
                                                     : "to or from";
  if (error.code == "EBADMSG")
    return {
        "wrong-data", Severity::error,
        fmt::format(
            "data {} {} arrives wrong, though loopback passes here. If it passes there too, the "
            "path or an adapter is at fault: {}",
            way, host, error.what()),
        loopback_on(peer, trial)};
  const PortFacts* port = port_on(facts, peer.path.interface);
  const std::uint32_t headers = peer.path.target.family == AF_INET ? 28 : 48;
  return {
      "path-drops", Severity::error,
      fmt::format("the path {} {} is at fault: {}, as with a smaller MTU on the way: {}", way, host,
                  trial.leg == Leg::connect ? "it connects and then loses data"
                                            : "small messages pass and large ones do not",
                  error.what()),
      fmt::format("ping -c 3 -M do -s {} {}",
                  std::max<std::uint32_t>(port ? port->interface_mtu : 0, 576) - headers,
                  shell_word(host))};
}

// Of the MTUs that RoCE knows, the largest that fits an interface is used.
std::uint32_t interface_mtu_for(std::uint32_t mtu) { return mtu == 1024 ? 1500 : mtu + 128; }

void compare_ends(const Facts& facts, const Peer& peer, const krp_result& result,
                  Findings& findings) {
  const krp_host& here = result.local.host;
  const krp_host& there = result.peer.host;
  const std::string host = address_text(peer.path.target);
  const auto differ = [&](const char* id, Severity severity, const char* what, const auto& ours,
                          const auto& theirs, const std::string& more, const std::string& next) {
    if (ours != theirs)
      findings.push_back(
          {id, severity,
           fmt::format("the {} is {} here and {} at {}{}", what, ours, theirs, host, more), next});
  };
  using Text = std::string_view;
  differ("transport-differs", Severity::error, "transport", Text(here.transport),
         Text(there.transport), "", on_peer(peer, "krpingctl devices"));

  // TCP settles iWARP's packet size, and the subnet manager InfiniBand's.
  const bool roce = Text(here.transport) == "RoCE";
  differ("mtu-differs", roce ? Severity::warning : Severity::info, "RDMA MTU", here.mtu, there.mtu,
         roce ? ", so large packets can be lost; give both interfaces one MTU" : "",
         here.mtu > there.mtu && Text(here.transport) != "InfiniBand"
             ? as_root(facts,
                       {fmt::format("ip link set dev {} mtu {}", shell_word(peer.path.interface),
                                    interface_mtu_for(there.mtu))})
             : on_peer(peer, "krpingctl doctor " + shell_word(address_text(peer.path.source))));

  if (const PortFacts* port = port_on(facts, peer.path.interface);
      port && here.roce_version != 0 && there.roce_version != 0) {
    const std::string folder = "/sys/kernel/config/rdma_cm/" + port->device;
    differ("roce-version-differs", Severity::warning, "RoCE version", here.roce_version,
           there.roce_version, "",
           as_root(facts, {"mkdir -p " + shell_word(folder),
                           fmt::format(R"(sh -c 'echo "$1" > "$2"' sh {} {})",
                                       there.roce_version == 2 ? "'RoCE v2'" : "'IB/RoCE v1'",
                                       shell_word(fmt::format("{}/ports/{}/default_roce_mode",
                                                              folder, port->number)))}));
  }
  // The kernel and libibverbs each write a firmware's version in their own way.
  if (Text(here.driver) == Text(there.driver) && Text(here.engine) == Text(there.engine))
    differ("firmware-differs", Severity::info, "firmware", Text(here.firmware),
           Text(there.firmware), "", on_peer(peer, "krpingctl devices"));
  differ("iommu-differs", Severity::info, "IOMMU mode", Text(here.iommu), Text(there.iommu),
         ", so the two directions may differ in speed", on_peer(peer, "krpingctl doctor"));
}

}  // namespace

const char* leg_name(Leg leg) {
  switch (leg) {
    case Leg::loopback:
      return "loopback";
    case Leg::connect:
      return "connect";
    case Leg::outward:
      return "to-peer";
    case Leg::inward:
      return "from-peer";
    default:
      return "by-peer";
  }
}

std::optional<Finding> obstacle(const Facts& facts, const Path& path, krp_engine engine) {
  const std::string again = "krpingctl doctor " + shell_word(address_text(path.target));
  const auto untried = [&](const std::string& why, const std::string& next) {
    return Finding{"end-not-tried", Severity::info,
                   fmt::format("this host's {} end was not tried: {}", end_name(engine), why),
                   next};
  };
  if (engine == KRP_ENGINE_KERNEL) {
    if (!facts.modules.loaded.contains(std::string(kOurModule)))
      return untried("the module is not loaded", as_root(facts, {"modprobe rdma_krping", again}));
    if (!facts.caller.root) return untried("that needs root", "sudo " + again);
    return std::nullopt;
  }
  const PortFacts* port = port_on(facts, path.interface);
  for (const Finding& finding : verbs_findings(facts))
    if (finding.device.empty() || (port && finding.device == port->device))
      return untried("see " + finding.id, finding.next);
  return std::nullopt;
}

const krp_result* both_ends(const std::vector<Trial>& trials) {
  const krp_result* best = nullptr;
  for (const Trial& trial : trials) {
    const krp_result& result = trial.outcome.run.result;
    if (trial.leg != Leg::loopback && result.peer.mode != KRP_MODE_NONE &&
        (!best || std::string_view(result.local.host.engine) == result.peer.host.engine))
      best = &result;
  }
  return best;
}

Findings peer_findings(const Facts& facts, const Peer& peer, const std::vector<Trial>& trials) {
  Findings findings;
  std::set<std::uint64_t> foreign;
  std::set<std::tuple<std::string, Leg, std::uint64_t>> told;
  for (const Trial& trial : trials) {
    const krp_result& result = trial.outcome.run.result;
    if (trial.leg != Leg::loopback && result.rping && foreign.insert(trial.port).second)
      findings.push_back(foreign_server(peer, trial.port));

    // An end that fails by loopback explains its other failures.
    if (!trial.outcome.error ||
        (trial.leg != Leg::loopback && !passed(find(trials, trial.engine, Leg::loopback, 0))))
      continue;
    // Those name the direction.
    if (trial.leg == Leg::connect && own_transfers_fail(trials, trial)) continue;
    Finding finding = blame(facts, peer, trials, trial, *trial.outcome.error);
    if (told.emplace(finding.id, trial.leg, trial.port).second || finding.id == "local-end")
      findings.push_back(std::move(finding));
  }
  if (const krp_result* both = both_ends(trials)) compare_ends(facts, peer, *both, findings);
  return findings;
}

}  // namespace krping::doctor
