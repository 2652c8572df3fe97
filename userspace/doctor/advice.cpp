// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "doctor/advice.hpp"

#include <algorithm>

#include "doctor/gather.hpp"
#include "doctor/rules.hpp"

namespace krping::doctor {
namespace {

bool is_any(const std::string& code, std::initializer_list<std::string_view> codes) {
  return std::find(codes.begin(), codes.end(), code) != codes.end();
}

bool says(const Error& error, std::string_view words) {
  return std::string_view(error.what()).find(words) != std::string_view::npos;
}

bool is_about_module(const Error& error) { return says(error, "cannot load the module"); }

bool is_about_network(const Error& error) {
  return is_any(error.code, {"ENODEV", "ENETDOWN", "EADDRNOTAVAIL", "ENETUNREACH", "EHOSTUNREACH",
                             "ETIMEDOUT"});
}

bool is_about_verbs(const Error& error) {
  return is_any(error.code, {"ENODEV", "EADDRNOTAVAIL"}) || says(error, "/dev/infiniband") ||
         says(error, "connection manager");
}

// A registration that fails has its own diagnosis, with the exact amount.
bool is_about_queues(const Error& error) {
  return error.code == "ENOMEM" && error.next.find("queues are pinned") != std::string::npos;
}

std::string device_used(const Facts& facts, const Attempt& attempt) {
  const PortFacts* port = port_on(facts, attempt.path ? attempt.path->interface : attempt.device);
  return port ? port->device : split(attempt.device, ':').front();
}

}  // namespace

// Only a literal: a name that failed to resolve once should not be waited for twice.
std::optional<Destination> destination_of(const Command& command, const Arguments& args) {
  // With a source or a device, the route that the kernel would choose is not the one that was used.
  if (args.has("source") || args.has("device")) return std::nullopt;
  Destination found{.is_own = args.has("bind") || args.has("loopback")};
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
      found = {spec.addr, spec.role != KRP_ROLE_CLIENT};
    }
    if (krp_addr literal{}; krp_addr_parse(&literal, word->c_str()) == 0) found.address = literal;
  }
  if (found.address.family == 0 || krp_addr_is_any(&found.address)) return std::nullopt;
  return found;
}

std::optional<Finding> explain(const Facts& facts, const Attempt& attempt, const Error& error) {
  const std::string device = device_used(facts, attempt);
  Findings suspects;
  const auto suspect = [&](const Findings& findings, Severity least) {
    for (const Finding& finding : findings)
      if (finding.device.empty() ? finding.severity <= least
          : device.empty()       ? finding.severity == Severity::error
                                 : finding.device == device)
        suspects.push_back(finding);
  };
  if (is_about_module(error)) suspect(our_module_findings(facts), Severity::warning);
  if (is_about_network(error) && attempt.path)
    suspect(route_findings(facts, *attempt.path), Severity::error);
  if (is_about_network(error) && !attempt.path)
    if (const auto fault = connection_fault(facts, device)) suspects.push_back(*fault);
  // This attempt needed its device and the connection manager, even if the host does not.
  if (attempt.user_engine && is_about_verbs(error)) suspect(verbs_findings(facts), Severity::info);
  if (attempt.user_engine && is_about_queues(error))
    suspect(memlock_findings(facts, std::nullopt), Severity::warning);
  if (suspects.empty()) return std::nullopt;
  return suspects.front();
}

void advise(const Command& command, const Arguments& args, Error& error) {
  if (error.exit != ExitCode::cannot_run || command.name == "doctor") return;
  if (!is_about_module(error) && !is_about_network(error) && !is_about_verbs(error) &&
      !is_about_queues(error))
    return;
  try {
    const Facts facts = gather("", this_caller());
    Attempt attempt{args.text("engine") == "user" || args.has("memory") || args.has("map-at"),
                    args.text("device").value_or("")};
    if (const auto to = destination_of(command, args)) {
      attempt.path = find_path(to->address, facts.caller);
      // A server's address that this host lacks is a mistake that no route would mend.
      if ((to->is_own || error.code == "EADDRNOTAVAIL") &&
          !same_address(attempt.path->source, to->address))
        attempt.path.reset();
    }
    if (const auto finding = explain(facts, attempt, error))
      error.next = finding->message + ". Run: " + finding->next;
  } catch (const Error&) {
    // The first failure is the one to report.
  }
}

}  // namespace krping::doctor
