// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fleet/fleet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "fleet/agent.hpp"
#include "fleet/leader.hpp"

namespace krping::fleet {
namespace {

// The most that a server takes, less a margin for clients of the last round that are still closing.
constexpr std::size_t kMaxClients = 1000;

Inventory inventory_in(const Json& reply) {
  Inventory inventory;
  for (const Json& one : part_of(reply, "addresses")) {
    Offer offer{text_in(one, "device")};
    const Json& prefix = part_of(one, "prefix");
    if (krp_addr_parse(&offer.address, text_in(one, "address").c_str()) != 0 ||
        !prefix.is_number_unsigned())
      continue;
    offer.address.prefix = prefix.get<u8>();
    inventory.offers.push_back(offer);
    if (made_of(offer.device, "._-:")) inventory.has_link[offer.device] = true;
  }
  // These names go into those of the result's entries, and into commands that repeat a test.
  for (const auto& [name, is_up] : part_of(reply, "links").items())
    if (!name.empty() && made_of(name, "._-:")) inventory.has_link[name] = is_up == true;
  return inventory;
}

// A host that fails a request to take part has no further part.
void note_refusal(Host& host, const Json& reply) {
  if (const auto error = error_in(reply))
    host.error.emplace(
        ExitCode::fault, "cannot_serve", error->what(),
        error->code == "EPERM" ? "pass --sudo, --user root or --engine user" : error->next);
}

// A run that was stopped for taking too long counts as slow, if it has measured anything.
Reading reading_in(const Json& reply, Pair pair, const FleetOptions& options) {
  if (const auto error = error_in(reply); error && error->code != "ECANCELED")
    return {pair, 0, std::make_shared<Error>(*error)};
  for (const Json& run : part_of(reply, "runs")) {
    const Json& value = options.criteria.is_rate
                            ? part_of(run, "bits_per_s")
                            : part_of(part_of(run, "latency_ns"), options.figure.c_str());
    if (value.is_number() && value > 0 && value < 1e18) return {pair, value.get<double>()};
  }
  return {pair, 0,
          std::make_shared<Error>(ExitCode::fault, "ETIMEDOUT", "nothing was measured in time",
                                  "lower --size or --warmup, or raise --timeout")};
}

void add_io_figures(const Json& reply, FleetResult& result) {
  constexpr std::size_t kMaxKeys = 64;
  for (const Json& run : part_of(reply, "runs"))
    for (const auto& [key, value] : part_of(run, "io").items())
      if (value.is_number() && value >= 0 && value < 1e18 && key != "seed" &&
          result.io.size() < kMaxKeys)
        result.io[key].push_back(value.get<float>());
}

// A device's name alone would stand for any of its ports.
std::string device_flag(const Host& host) {
  return "--device=" + host.device + (host.device.find(':') == std::string::npos ? ":1" : "");
}

// What the leader asks of the agents. The agents end when this is destroyed.
class Leader {
 public:
  Leader(const FleetOptions& options, FleetResult& result, const Interrupts& interrupts,
         Output& out)
      : options_(options),
        result_(result),
        interrupts_(interrupts),
        out_(out),
        machines_(result.hosts),
        agents_(machines_, options.access, interrupts) {
    set_entries(machines_);
    agents_.log_in(out);
  }

  std::vector<Json> run_on_each_host() {
    out_.progress("running " + options_.test);
    return ask_all(options_.words);
  }

  void run_between_hosts() {
    choose_adapters();
    start_servers();
    run_rounds(
        std::bind_front(&Leader::measure, this), [this] { return interrupts_.came(); }, options_,
        result_);
    // Without this, a server that hung in the last round would be mistaken for a bad link.
    ask_all({"attend"});
  }

 private:
  // The requests name entries of the result, of which a machine may have one for each rail.
  std::vector<Json> ask(std::vector<Request> requests) {
    for (Request& request : requests) request.host = machine_of_[request.host];
    std::vector<Json> replies = agents_.ask(requests, options_.limit);
    take_errors();
    return replies;
  }

  // Returns the replies by machine.
  std::vector<Json> ask_all(const Words& words) {
    std::vector<Request> requests;
    for (HostId id = 0; id < machines_.size(); id++) requests.push_back({id, words});
    std::vector<Json> replies = agents_.ask(requests, options_.limit);
    take_errors();
    return replies;
  }

  void take_errors() {
    for (HostId id = 0; id < result_.hosts.size(); id++)
      if (!result_.hosts[id].error) result_.hosts[id].error = machines_[machine_of_[id]].error;
  }

  void set_entries(std::vector<Host> entries) {
    std::map<std::string, HostId> ids;
    for (const Host& machine : machines_) ids.emplace(machine.name, ids.size());
    machine_of_ = transformed(entries, [&](const Host& one) { return ids.at(one.machine()); });
    result_.hosts = std::move(entries);
  }

  void choose_adapters() {
    Words question{"addresses"};
    if (options_.direct_port) question.emplace_back("--connect=direct");
    if (options_.device) question.push_back(*options_.device);
    const std::vector<Json> replies = ask_all(question);
    if (interrupts_.came()) return;
    for (HostId id = 0; id < replies.size(); id++) {
      note_refusal(machines_[id], replies[id]);
      if (!options_.rails.empty() && !machines_[id].error && !replies[id].contains("links"))
        machines_[id].error.emplace(ExitCode::fault, "no_tool",
                                    "has a krpingctl that knows no rails",
                                    "install this version there, or give one --device");
    }
    const std::vector<Inventory> inventories = transformed(replies, inventory_in);
    if (options_.rails.empty() && !options_.device && !options_.network)
      refuse_dead_ports(machines_, inventories);
    if (options_.rails.empty())
      choose_addresses(machines_, transformed(inventories, &Inventory::offers), options_.network);
    set_entries(options_.rails.empty() ? machines_
                                       : split_into_rails(machines_, inventories, options_));
    result_.left_out = adapters_left_out(machines_, inventories, result_.hosts);
  }

  // Each rail has a server of its own on a host, and so a TCP port.
  std::string tcp_port(const Host& host) {
    const auto [rail, is_new] = rail_numbers_.try_emplace(host.rail(), rail_numbers_.size());
    return std::to_string(*options_.direct_port + rail->second);
  }

  Words server_flags(const Host& host) {
    if (!options_.direct_port) return {"--bind=" + host.address};
    return {device_flag(host), "--direct-port=" + tcp_port(host)};
  }

  Words client_flags(const Host& client, const Host& server) {
    Words words;
    const auto chooses_gid = [](const std::string& word) {
      return word.starts_with("--gid-index");
    };
    if (!client.address.empty() && std::ranges::none_of(options_.words, chooses_gid))
      words.push_back("--source=" + client.address);
    if (options_.direct_port) append(words, {device_flag(client), "--port=" + tcp_port(server)});
    words.push_back(options_.direct_port ? server.machine() : server.address);
    return words;
  }

  void start_servers() {
    for (const std::vector<HostId>& rail : result_.by_rail()) {
      std::vector<Request> requests;
      for (const HostId id : rail) {
        requests.push_back({id, options_.serve});
        append(requests.back().words, server_flags(result_.hosts[id]));
      }
      const std::vector<Json> replies = ask(std::move(requests));
      for (std::size_t i = 0; i < rail.size(); i++)
        note_refusal(result_.hosts[rail[i]], replies[i]);
    }
  }

  std::vector<Reading> measure(const Round& round, const std::string& progress) {
    out_.progress(progress);
    const std::vector<Host>& hosts = result_.hosts;
    std::vector<Request> requests;
    for (const auto& [client, server] : round) {
      Words words = options_.words;
      append(words, client_flags(hosts[client], hosts[server]));
      requests.push_back({client, std::move(words)});
    }
    const std::vector<Json> replies = ask(std::move(requests));
    std::vector<Reading> readings;
    for (std::size_t i = 0; i < round.size(); i++) {
      if (replies[i].is_null()) continue;
      readings.push_back(reading_in(replies[i], round[i], options_));
      if (const auto& error = readings.back().error; error && error->code == "unknown_host")
        throw Error(ExitCode::cannot_run, error->code,
                    hosts[round[i].client].machine() + " " + error->what(),
                    "--connect direct needs names that every host resolves; or give addresses");
      if (!readings.back().error) add_io_figures(replies[i], result_);
    }
    return readings;
  }

  const FleetOptions& options_;
  FleetResult& result_;
  const Interrupts& interrupts_;
  Output& out_;
  std::vector<Host> machines_;
  std::vector<HostId> machine_of_;  // for each of result_.hosts
  std::map<std::string, std::size_t> rail_numbers_;
  Agents agents_;
};

}  // namespace

void run_fleet(const FleetOptions& options, const Words& names, Output& out) {
  if (options.target && !contains(names, *options.target))
    throw usage_error("--target " + in_quotes(*options.target) + " is not one of the hosts",
                      "add it to them, or name one of them");
  if (options.pattern == Pattern::incast && names.size() > kMaxClients + 1)
    throw usage_error(fmt::format("an incast has at most {} clients", kMaxClients),
                      "test the cluster in parts");
  out.set("test", options.test);
  FleetResult result;
  for (const std::string& name : names) result.hosts.push_back({name});

  const Interrupts interrupts;
  // Each Leader is a temporary, so that the agents have ended before the result is shown.
  if (options.is_between_hosts()) {
    Leader(options, result, interrupts, out).run_between_hosts();
    present_readings(result, options, out);
  } else {
    const std::vector<Json> replies = Leader(options, result, interrupts, out).run_on_each_host();
    present_replies(result, replies, options, out);
  }
  if (interrupts.came()) throw Error(ECANCELED, "stopped before it finished", "run it again");
  if (options.is_between_hosts() && result.readings.empty())
    throw Error(EINVAL, names.front() + " can serve, but one host has no partner",
                "name two or more, or pass --test doctor or --test check");
  const bool warned = std::ranges::any_of(
      out.json()["findings"], [](const Json& one) { return one["severity"] == "warning"; });
  out.print(warned                    ? "\nfound no error, but see the warnings\n"
            : result.left_out.empty() ? "\nfound no fault\n"
                                      : "\nfound no fault in what was tested\n");
}

}  // namespace krping::fleet
