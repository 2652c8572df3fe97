// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// krpingctl doctor, and the advice that it adds when another command fails.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/rails.hpp"
#include "doctor/rules.hpp"
#include "host/rails.hpp"
#include "result/rails.hpp"

namespace krping {
namespace doctor {

// The address that a command names, and whether it was to listen there. Of names, only a run's
// HOST counts: one that did not resolve has an error of its own, and is not waited for twice.
std::optional<std::pair<krp_addr, bool>> destination_of(const Command& command,
                                                        const Arguments& args) {
  // With a source or a device, the route that the kernel would choose is not the one that was used.
  if (args.has("source") || args.has("device")) return std::nullopt;
  krp_addr address{};
  bool listens = args.has("bind") || args.has("loopback");
  for (const auto& word :
       {args.text("bind"), args.text("peer"),
        args.operands.empty() ? std::nullopt : std::optional(args.operands[0])}) {
    if (!word) continue;
    krp_spec spec{};
    krp_failure ignored{};
    for (const krp_engine engine : {KRP_ENGINE_KERNEL, KRP_ENGINE_USER}) {
      if (command.name != "run" ||
          krp_options_parse(&spec, word->data(), word->size(), engine, &ignored) != 0)
        continue;
      if (spec.src_addr.family != 0) return std::nullopt;
      address = spec.addr;
      listens = spec.role != KRP_ROLE_CLIENT;
    }
    if (krp_addr literal{}; krp_addr_parse(&literal, word->c_str()) == 0) address = literal;
  }
  if (address.family == 0 && command.operands == "HOST" && !args.operands.empty())
    address = client_route(args, find_ports()).address.value_or(address);
  if (address.family == 0 || krp_addr_is_any(&address)) return std::nullopt;
  return std::pair(address, listens);
}

namespace {

// If a finding about this host explains the error, it replaces the error's next step.
void advise(const Command& command, const Arguments& args, Error& error) {
  if (error.exit != ExitCode::cannot_run || command.name == "doctor" || !may_explain(error)) return;
  try {
    const Facts facts = gather("", this_caller());
    Attempt attempt{args.text("engine") == "user" || args.has("memory") || args.has("map-at"),
                    args.text("device").value_or("")};
    if (const auto to = destination_of(command, args)) {
      const auto& [address, listens] = *to;
      attempt.path = find_path(address, facts.caller);
      // A server's address that this host lacks is a mistake that no route would fix.
      if ((listens || error.code == "EADDRNOTAVAIL") &&
          !same_address(attempt.path->source, address))
        attempt.path.reset();
    }
    if (const auto finding = explain(facts, attempt, error))
      error.next = finding->message + ". Run: " + finding->next;
    else if (error.code == "ETIMEDOUT" && attempt.path &&
             !own_address(facts.caller, attempt.path->target))
      error.next += "; " + doctor_for(*attempt.path) + " looks for the cause";
  } catch (const Error&) {
    // The first failure is the one to report.
  }
}

constexpr std::array kTrialNames{"loopback", "connect", "to-peer", "from-peer", "by-peer"};

// The parser of option strings checks the values, before anything is tried.
Peer peer_of(const Arguments& args) {
  Peer peer{.timeout = args.text("timeout").value_or("10"),
            .tos = without_leading_zeros(args.text("tos").value_or(""))};
  std::vector<std::string> ports = args.all("port");
  if (ports.empty()) ports.push_back(std::to_string(KRP_DEFAULT_PORT));
  for (const std::string& port : ports) {
    OptionString options("server");
    options.add("port", port);
    options.add("timeout", peer.timeout);
    if (args.has("tos")) options.add("tos", peer.tos);
    const u64 number = with_wording(for_client, [&] {
                         return plan_run(options.text(), KRP_ENGINE_USER);
                       }).spec.port;
    if (!contains(peer.ports, number)) peer.ports.push_back(number);
  }
  return peer;
}

// The operand may also have been meant as a device.
std::vector<krp_addr> resolve_operand(const std::string& name) {
  try {
    return resolve(name);
  } catch (const Error& error) {
    if (error.code != "unknown_host") throw;
    throw Error(error.exit, error.code,
                fmt::format("{}, and no device has that name", error.what()),
                error.next + "; krpingctl devices lists this host's devices");
  }
}

// The path that a run with these arguments would take. Without --source or --device, it goes to the
// first of a name's addresses that RDMA can reach.
Path best_path(const Arguments& args, const Facts& facts, const std::vector<Port>& ports) {
  if (args.has("source") || args.has("device")) {
    const Route route = client_route(args, ports);
    if (!own_address(facts.caller, *route.source) || route.source->family != route.address->family)
      throw usage_error(
          fmt::format("--source {} is not an address of this host that could reach {}",
                      address_text(*route.source), address_text(*route.address)),
          "take one from krpingctl devices");
    return find_path(*route.address, facts.caller, route.source);
  }
  const std::vector<krp_addr> addresses = resolve_operand(args.operands.front());
  for (const krp_addr& address : addresses)
    if (Path path = find_path(address, facts.caller); route_findings(facts, path).empty())
      return path;
  return find_path(addresses.front(), facts.caller);
}

void show_ends(const std::vector<Trial>& trials, Output& out) {
  const krp_result* result = both_ends(trials);
  if (!result) return;
  Table table({{"END"},
               {"DEVICE"},
               {"TRANSPORT"},
               {"MTU", Align::right},
               {"FIRMWARE"},
               {"IOMMU"},
               {"KERNEL"}});
  for (const auto& [name, host] :
       {std::pair{"here", &result->local.host}, {"peer", &result->peer.host}})
    table.add(
        {name, host->device,
         host->transport + (host->roce_version != 0 ? fmt::format(" v{}", host->roce_version) : ""),
         std::to_string(host->mtu), host->firmware[0] != '\0' ? host->firmware : "-", host->iommu,
         host->kernel});
  out.print(table.render(out.colour()) + "\n");
  if (const auto tos = tos_of(*result))
    out.print("The trials have the " + tos_text(*tos) + ".\n\n");
}

void show_trials(const std::vector<Trial>& trials, Output& out) {
  Table table({{"TRIAL"}, {"THIS END"}, {"PEER'S END"}, {"RESULT"}});
  for (const Trial& trial : trials) {
    const auto& error = trial.outcome.error;
    const char* theirs = trial.outcome.run.result.peer.host.engine;
    const char* name = kTrialNames.at(static_cast<std::size_t>(trial.kind));
    table.add({name, engine_name(trial.engine),
               trial.kind == TrialKind::loopback
                   ? "-"
                   : fmt::format("{}{}port {}", theirs, theirs[0] != '\0' ? ", " : "", trial.port),
               error ? Cell(error->code, Colour::red) : Cell("pass", Colour::green)});
    Json json = to_json(trial.outcome);
    json["trial"] = name;
    json["engine"] = engine_name(trial.engine);
    json["device_counters"] = trial.rises;
    add_tos(json, tos_of(trial.outcome.run.result));
    out.json()["runs"].push_back(std::move(json));
  }
  out.print(table.render(out.colour()) + "\n");
}

Findings examine_peer(const Facts& facts, const Peer& peer, Output& out) {
  const Path& path = peer.path;
  out.json()["route"] = {
      {"address", address_text(path.target)}, {"interface", nullptr}, {"source", nullptr}};
  if (!out.json().contains("runs")) begin_runs(out);
  if (!path.interface.empty()) out.json()["route"]["interface"] = path.interface;
  if (path.source.family != 0) out.json()["route"]["source"] = address_text(path.source);
  Findings findings = route_findings(facts, path);
  const PortFacts* port = port_on(facts, path.interface);
  if (!findings.empty() || !port) return findings;
  out.print(printable(fmt::format("{} is reached from {} on {}, by {}", address_text(path.target),
                                  address_text(path.source), path.interface, port_name(*port))) +
            "\n\n");

  std::vector<krp_engine> engines;
  for (const krp_engine engine : {KRP_ENGINE_KERNEL, KRP_ENGINE_USER})
    if (const auto finding = why_not_tried(facts, path, engine))
      findings.push_back(*finding);
    else
      engines.push_back(engine);
  const Interrupts interrupts;
  const std::vector<Trial> trials = run_trials(engines, peer, {out, interrupts});
  if (trials.empty()) return findings;
  show_ends(trials, out);
  show_trials(trials, out);
  append(findings, peer_findings(facts, peer, trials));
  return findings;
}

void show_findings(const Findings& findings, Output& out) {
  for (const Finding& finding : findings) {
    const char* severity = severity_name(finding.severity);
    out.json()["findings"].push_back({{"id", finding.id},
                                      {"severity", severity},
                                      {"message", finding.message},
                                      {"next", finding.next}});
    out.print(fmt::format("{} {}: {}\n  next: {}\n",
                          paint(severity, severity_colour(finding.severity), out.colour()),
                          finding.id, printable(finding.message), printable(finding.next)));
  }
  const auto errors = std::ranges::count(findings, Severity::error, &Finding::severity);
  const auto warnings = std::ranges::count(findings, Severity::warning, &Finding::severity);
  const std::string summary = count_of(errors, "error") + " and " + count_of(warnings, "warning");
  if (errors > 0)
    throw Error(ExitCode::fault, findings.front().id, "found " + summary, findings.front().next);
  const auto left_out = transformed(Node(&out.json(), "")["rails_left_out"].items(),
                                    [](const Node& one) { return one["rail"].text(); });
  out.print(
      fmt::format("found {}{}\n", warnings > 0 ? summary : "nothing wrong",
                  left_out.empty() ? "" : ", but left out " + printable(join(left_out, ", "))));
}

// This host or one device of it, and the way to HOST if there is one.
Findings examine(const Arguments& args, const std::vector<Port>& ports, Facts facts, Peer peer,
                 std::optional<std::uint64_t> to_lock, Output& out) {
  const bool has_host = !args.operands.empty();
  std::string device;
  if (const auto name = args.text("device"); name && !ports.empty())
    device = ports_named(ports, *name).front().device;

  // The faults of a device that is named count even if it is a spare one. Only the way to a HOST
  // needs RDMA CM, though.
  auto fault = args.has("device") ? connection_fault(facts, device) : std::nullopt;
  if (fault && !has_host && (fault->id == "no-address" || fault->id == "no-connections"))
    fault.reset();
  if (has_host && !fault) peer.path = best_path(args, facts, ports);
  probe_addresses(facts, peer.path);
  Findings findings = diagnose(facts, to_lock, device);
  for (Finding& finding : fault      ? Findings{*fault}
                          : has_host ? examine_peer(facts, peer, out)
                                     : Findings{}) {
    // A spare port's fault is an error once the route goes through it.
    std::erase_if(findings, [&](const Finding& old) { return old.message == finding.message; });
    findings.push_back(std::move(finding));
  }
  return findings;
}

// For a rail that has no route. Its device's own fault says more than the route's error does.
Findings unusable_rail(const RailRoute& rail, const Facts& facts,
                       std::optional<std::uint64_t> to_lock) {
  Findings findings = diagnose(facts, to_lock, rail.port.device);
  if (rail.is_spare) return findings;
  const Finding fault =
      connection_fault(facts, rail.port.device)
          .value_or(Finding{"rail-unusable", Severity::error,
                            fmt::format("{}; {}", rail.error->what(), rail.error->next),
                            "krpingctl devices"});
  std::erase_if(findings, [&](const Finding& old) { return old.message == fault.message; });
  findings.push_back(fault);
  return findings;
}

// Names the rail in the trials that have no rail yet. Returns whether its own device made any.
bool claim_trials(const RailRoute& rail, Json& trials) {
  bool tried = false;
  for (Json& trial : trials)
    if (trial.emplace("rail", rail.name).second && trial["trial"] != "loopback")
      tried = tried || read_record(Node(&trial, "")).local.device == rail.port.device;
  return tried;
}

// Adds the rail to rails[], with the route that examine() left in the result.
Row rail_row(const RailRoute& rail, const Findings& findings, Output& out) {
  std::vector<std::string> ids;
  for (const Finding& finding : findings)
    if (finding.severity != Severity::info && !contains(ids, finding.id)) ids.push_back(finding.id);
  const bool ok = !contains(findings, Severity::error, &Finding::severity);
  Json json{{"rail", rail.name},
            {"ok", rail.is_spare ? Json() : Json(ok)},
            {"findings", ids},
            {"route", out.json().value("route", Json())}};
  out.json().erase("route");
  out.json()["rails"].push_back(std::move(json));
  if (rail.error) leave_out(rail.name, *rail.error, out);
  if (rail.is_spare) return {rail.name, {"left out", Colour::yellow}, rail.error->what()};
  const char* good = rail.args.operands.empty() ? "no error" : "passed";
  return {rail.name, ok ? Cell(good, Colour::green) : Cell("FAILED", Colour::red), join(ids, ", ")};
}

Findings examine_rails(Arguments args, const std::vector<Port>& ports, const Facts& facts,
                       const Peer& peer, std::optional<std::uint64_t> to_lock, Output& out) {
  const bool has_host = !args.operands.empty();
  if (has_host) begin_runs(out);
  // Without HOST, a rail is usable if a loopback run could use it.
  if (!has_host) args.flags["loopback"] = {""};
  Table table({{"RAIL"}, {"RESULT"}, {"WHY"}});
  Findings all;
  for (const RailRoute& rail : rail_routes(args, ports)) {
    Findings findings = rail.error ? unusable_rail(rail, facts, to_lock)
                                   : examine(rail.args, ports, facts, peer, to_lock, out);
    if (has_host && !claim_trials(rail, out.json()["runs"]) && !rail.error &&
        !contains(findings, Severity::error, &Finding::severity))
      findings.push_back({"rail-unusable", Severity::error,
                          fmt::format("no trial went by {}: no engine could use it, or the kernel "
                                      "chose another device that has the same address",
                                      rail.name),
                          "krpingctl devices all"});
    table.add(rail_row(rail, findings, out));
    // Those about the host as a whole come again with each rail.
    for (const Finding& finding : findings)
      if (const auto old = std::ranges::find(all, finding.message, &Finding::message);
          old != all.end())
        old->severity = std::min(old->severity, finding.severity);
      else
        all.push_back(finding);
  }
  out.print(table.render(out.colour()) + "\n");
  return all;
}

// Whether the operand is what --device takes, and so no HOST.
bool names_ports(const std::vector<Port>& ports, const std::string& operand) {
  const std::string first = split(operand, ',').front();
  return names_device(ports, operand) || names_device(ports, first) ||
         std::ranges::any_of(
             ports, [&](const Port& port) { return matches_rail(first, rail_name(port)); });
}

void run(const Arguments& typed, Output& out) {
  out.json()["findings"] = Json::array();
  Arguments args = typed;
  const std::vector<Port> ports = find_ports();
  if (!args.operands.empty() && !args.has("device") && names_ports(ports, args.operands.front()))
    args.flags["device"] = std::exchange(args.operands, {});
  const bool has_host = !args.operands.empty();
  for (const char* flag : {"port", "timeout", "source", "tos"})
    if (!has_host && args.has(flag))
      throw usage_error(fmt::format("--{} works only with a HOST", flag),
                        "name a host that runs krpingctl serve");
  const auto to_lock = args.bytes("memlock");
  const Peer peer = peer_of(args);
  const Facts facts = gather("", this_caller());
  Findings findings = asks_for_rails(args, ports) && !ports.empty()
                          ? examine_rails(args, ports, facts, peer, to_lock, out)
                          : examine(args, ports, facts, peer, to_lock, out);
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  show_findings(findings, out);
}

}  // namespace
}  // namespace doctor

Command doctor_command() {
  return {
      .name = "doctor",
      .summary = "Say why RDMA does not work here, or with a host, and how to fix it",
      .operands = "[HOST|DEVICE]",
      .max_operands = 1,
      .flags = {{"device", "DEV",
                 "Examine this device, or a list, a pattern or all; reach HOST from each"},
                {"source", "ADDR", "Reach HOST from this address"},
                {"tos", "N", "The IP type of service of the trials"},
                {"port", "N",
                 "The port of HOST's server (7174); repeat it for a server of each engine", true},
                {"timeout", "S", "Seconds without progress after which a trial fails (10)"},
                {"memlock", "SIZE", "The memory that your job registers, to check its limit (8M)"}},
      .examples = {{"doctor",
                    "Examine this host; needs neither root nor the module, and changes nothing"},
                   {"doctor 192.0.2.2", "Also try the path to a host that runs krpingctl serve"}},
      .run = doctor::run,
      .advise = doctor::advise};
}

}  // namespace krping
