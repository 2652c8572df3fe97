// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Shows a fleet's result as text and as JSON, with the cause and the next step for each fault, and
// a command that shows it again. docs/guide/cluster.md lists the keys.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "fleet/agent.hpp"
#include "fleet/leader.hpp"
#include "result/finding.hpp"
#include "result/io_figures.hpp"

namespace krping::fleet {
namespace {

// Findings by key. Hosts with the same key share a finding, which has the first host's wording.
struct Groups {
  std::map<std::string, std::size_t> index;
  Findings findings;

  void add(const std::string& key, const std::string& host, Finding finding) {
    const auto [at, is_new] = index.try_emplace(key, findings.size());
    if (is_new) findings.push_back(std::move(finding));
    Words& hosts = findings[at->second].subjects;
    if (hosts.empty() || hosts.back() != host) hosts.push_back(host);
  }
};

// Appends `more` to `words`, and quotes them all for a shell.
std::string shell_line(Words words, const Words& more) {
  append(words, more);
  return join(transformed(words, shell_word), " ");
}

// The command that repeats this test on `hosts`, with `more` flags.
std::string fleet_line(const FleetOptions& options, const std::string& hosts, const Words& more) {
  Words words{"krpingctl", "fleet", hosts};
  append(words, options.repeat_flags);
  return shell_line(words, more);
}

std::string machines_of(const Words& entries) {
  std::set<std::string> machines;
  for (const std::string& name : entries) machines.insert(Host{name}.machine());
  return fold({machines.begin(), machines.end()});
}

// The same for `entries` of a result, which may be adapters.
std::string fleet_line(const FleetOptions& options, const Words& entries, Words more) {
  std::set<std::string> rails;
  for (const std::string& name : entries) rails.insert(Host{name}.rail());
  const Words devices = rails.contains("") ? options.rails : Words(rails.begin(), rails.end());
  if (!devices.empty()) more.push_back("--device=" + join(devices, ","));
  return fleet_line(options, machines_of(entries), more);
}

// Replaces the host's name and address, so that the same error on two hosts compares equal.
std::string anonymous(const std::string& message, const Host& host) {
  Words words = split(message, ' ');
  for (std::string& word : words) {
    const std::size_t from = word.find('@') + 1;
    const std::size_t length = word.find_last_not_of(":,.") + 1 - from;
    const std::string core = word.substr(from, length);
    if (!core.empty() && (core == host.machine() || core == host.address))
      word.replace(from, length, "HOST");
  }
  return join(words, " ");
}

// What a slow reading is compared with.
std::string against(const Scale& scale, const FleetOptions& options) {
  return options.criteria.threshold ? "the limit is " + scale.text(scale.limit)
                                    : scale.text(scale.typical) + " is typical";
}

std::string route_of(const Reading& reading, const FleetResult& result) {
  return fmt::format("from {} to {}", result.hosts[reading.pair.client].name,
                     result.hosts[reading.pair.server].name);
}

std::string link_message(const Culprit& link, const FleetResult& result, const Scale& scale,
                         const FleetOptions& options) {
  const Reading& worst = *link.bad.front();
  const char* back = link.bad.size() == 1 ? "" : " and back";
  if (worst.error)
    return fmt::format("fails {}{}: {}", route_of(worst, result),
                       link.bad.back()->error ? back : "", worst.error->what());
  return fmt::format(
      "{} {}{}, where {}", scale.text(worst.value), route_of(worst, result),
      link.bad.size() == 1 ? "" : fmt::format(" and {} back", scale.text(link.bad.back()->value)),
      against(scale, options));
}

// For a host, a rail or the whole fabric, which have many readings.
std::string spread_message(const Culprit& culprit, const FleetResult& result, const Scale& scale,
                           const FleetOptions& options) {
  const std::vector<const Reading*>& bad = culprit.bad;
  const auto as_client = std::ranges::count_if(
      bad, [&](const Reading* reading) { return reading->pair.client == culprit.host; });
  const char* role = culprit.kind != Culprit::Kind::host ? ""
                     : as_client == 0                    ? ", all as the server"
                     : as_client == std::ssize(bad)      ? ", all as the client"
                                                         : "";
  const auto failed =
      std::ranges::count_if(bad, [](const Reading* one) { return one->error != nullptr; });
  if (failed > 0)
    return fmt::format(
        "{} of {} failed{}{}; {}: {}", failed, count_of(culprit.readings, "run"),
        failed < std::ssize(bad) ? fmt::format(" and {} were slow", std::ssize(bad) - failed) : "",
        role, route_of(*bad.front(), result), bad.front()->error->what());
  return fmt::format("{} of {} were slow{}: about {}, where {}", bad.size(),
                     count_of(culprit.readings, "run"), role,
                     scale.text(bad[bad.size() / 2]->value), against(scale, options));
}

// The entries that take part, and are on the same rail as `one`.
std::vector<HostId> rail_of(HostId one, const FleetResult& result) {
  const std::string rail = result.hosts[one].rail();
  std::vector<HostId> ids = result.taking_part();
  std::erase_if(ids, [&](HostId id) { return result.hosts[id].rail() != rail; });
  return ids;
}

// The line passes the limit as a threshold, because two hosts alone have no typical value.
std::string repeat_line(const Culprit& culprit, const FleetResult& result, const Scale& scale,
                        const FleetOptions& options) {
  const Reading& worst = *culprit.bad.front();
  std::vector<HostId> hosts{culprit.host, culprit.other};
  Words more;
  if (options.pattern == Pattern::incast) {
    hosts = rail_of(worst.pair.server, result);
    more.push_back("--target=" + result.hosts[worst.pair.server].machine());
  }
  const std::string& network = result.hosts[culprit.host].network;
  if (!options.network && !result.hosts[culprit.host].address.empty() &&
      std::ranges::all_of(hosts, [&](HostId id) { return result.hosts[id].network == network; }))
    more.push_back("--network=" + network);
  if (!options.criteria.threshold && !culprit.bad.back()->error) {
    more.push_back((scale.is_rate ? "--min-bandwidth=" : "--max-latency=") +
                   scale.text(scale.limit));
    std::erase(more.back(), ' ');
  }
  return fleet_line(options, result.names(hosts), more);
}

// An incast's line names a whole rail, so the culprits with the same target share one. The key is
// that target, and whether the line needs a limit.
using IncastLines = std::map<std::pair<HostId, bool>, std::string>;

std::string shared_line(IncastLines& lines, const Culprit& culprit, const FleetResult& result,
                        const Scale& scale, const FleetOptions& options) {
  if (options.pattern != Pattern::incast) return repeat_line(culprit, result, scale, options);
  std::string& line = lines[{culprit.bad.front()->pair.server, !culprit.bad.back()->error}];
  if (line.empty()) line = repeat_line(culprit, result, scale, options);
  return line;
}

void add_reply(Groups& groups, const std::string& host, const Json& reply,
               const FleetOptions& options) {
  bool explained = false;
  for (const Json& one : part_of(reply, "findings")) {
    const Severity severity = severity_named(text_in(one, "severity"));
    explained = explained || severity == Severity::error;
    groups.add(one.dump(), host,
               {text_in(one, "id"), severity, text_in(one, "message"), text_in(one, "next")});
  }
  const bool has_only = std::ranges::any_of(
      options.repeat_flags, [](const std::string& flag) { return flag.starts_with("--only"); });
  for (const Json& one : part_of(reply, "causes")) {
    const bool fails = text_in(one, "verdict") == "fail";
    const std::string name = text_in(one, "name");
    // Its detail and its reproducer are left out, as they hold the host's own addresses and keys.
    const std::string message = text_in(one, "device") + ": " + text_in(one, "cause");
    explained = explained || fails;
    groups.add(
        text_in(one, "verdict") + message, host,
        {.id = name,
         .severity = fails ? Severity::error : Severity::info,
         .message = message,
         .next = fails ? text_in(part_of(reply, "error"), "next") : "",
         .reproduce = fleet_line(options, host, has_only ? Words{} : Words{"--only=" + name})});
  }
  if (const auto error = error_in(reply); error && !explained)
    groups.add(part_of(reply, "error").dump(), host,
               {error->code, Severity::error, error->what(), error->next});
}

// Findings for the hosts that have an error. Hosts with the same cause share one.
Findings host_errors(const FleetResult& result, const FleetOptions& options) {
  Groups groups;
  for (const Host& host : result.hosts)
    if (const auto& why = host.error)
      groups.add(why->code + anonymous(why->what(), host), host.name,
                 {why->code, Severity::error, why->what(), why->next});
  for (Finding& finding : groups.findings) {
    const std::string hosts = machines_of(finding.subjects);
    finding.reproduce = finding.id == "cannot_serve"
                            ? fleet_line(options, finding.subjects, {})
                            : shell_line(options.access.clush,
                                         {"-b", "-w", hosts, options.access.tool + " --version"});
  }
  return groups.findings;
}

Finding finding_of(const Culprit& culprit, const FleetResult& result, const Scale& scale,
                   const FleetOptions& options, IncastLines& lines) {
  const auto finding = [&](const char* id, const std::vector<HostId>& hosts, auto describe,
                           const char* next) {
    const auto& error = culprit.bad.front()->error;
    return Finding{id,
                   Severity::error,
                   describe(culprit, result, scale, options),
                   error ? error->next : next,
                   result.names(hosts),
                   shared_line(lines, culprit, result, scale, options)};
  };
  if (culprit.kind == Culprit::Kind::host)
    return finding("bad_host", {culprit.host}, spread_message,
                   "check its cable, its switch port and its load, and run krpingctl doctor there");
  if (culprit.kind == Culprit::Kind::link)
    return finding("bad_link", {culprit.host, culprit.other}, link_message,
                   "check the switches and cables between them, and their error counters");
  if (culprit.kind == Culprit::Kind::rail)
    return finding("all_bad", rail_of(culprit.host, result), spread_message,
                   "check this rail's switches; if it is meant to be slower, test it by itself");
  return finding("all_bad", result.taking_part(), spread_message,
                 "check the limit, --size and --network, and then what all the hosts share");
}

// The findings in each host's reply to `doctor` or `check`. Hosts that say the same share one. The
// most severe come first, and among those the rarest.
Findings merged_findings(const FleetResult& result, const std::vector<Json>& replies,
                         const FleetOptions& options) {
  Groups groups;
  for (HostId id = 0; id < replies.size(); id++)
    add_reply(groups, result.hosts[id].name, replies[id], options);
  for (Finding& finding : groups.findings)
    if (finding.reproduce.empty())
      finding.reproduce = fleet_line(options, finding.subjects.front(), {});
  std::ranges::stable_sort(groups.findings, {}, [](const Finding& one) {
    return std::pair(one.severity, one.subjects.size());
  });
  return groups.findings;
}

constexpr std::size_t kMaxFindingsShown = 20;
constexpr std::size_t kMaxLinks = 1000;
constexpr std::size_t kLineWidth = 80;
constexpr std::size_t kMaxColumns = 50;

void record_hosts(const FleetResult& result, Output& out) {
  if (!out.as_json()) return;
  std::vector<Json::object_t> rows(result.hosts.size());
  // Append to the object's vector, because operator[] searches it, which would take cubic time.
  for (const Reading& reading : result.readings)
    if (result.counts(reading))
      rows[reading.pair.client].emplace_back(
          result.hosts[reading.pair.server].name,
          reading.error ? Json() : Json(static_cast<std::uint64_t>(std::round(reading.value))));
  Json hosts = Json::array();
  for (HostId id = 0; id < rows.size(); id++) {
    const Host& host = result.hosts[id];
    Json& json = hosts.emplace_back();
    json["name"] = host.name;
    json["state"] = host.error ? host.error->code : "up";
    json["device"] = host.device.empty() ? Json() : Json(split(host.device, ':').front());
    json["address"] = host.address.empty() ? Json() : Json(host.address);
    json["to"] = std::move(rows[id]);
  }
  out.json()["hosts"] = std::move(hosts);
}

void show_findings(const Findings& findings, Output& out) {
  Json all = Json::array();
  for (const Finding& finding : findings) {
    const std::string hosts = fold(finding.subjects);
    all.push_back({{"id", finding.id},
                   {"severity", severity_name(finding.severity)},
                   {"hosts", finding.subjects},
                   {"message", finding.message},
                   {"next", finding.next},
                   {"reproduce", finding.reproduce}});
    if (all.size() > kMaxFindingsShown) continue;
    const Colour colour = severity_colour(finding.severity);
    out.print(fmt::format("\n{} {} {}: {}\n",
                          paint(severity_name(finding.severity), colour, out.colour()),
                          printable(finding.id), paint(hosts, Colour::bold, out.colour()),
                          printable(finding.message)));
    if (!finding.next.empty()) out.print("  next: " + printable(finding.next) + "\n");
    out.print("  reproduce: " + printable(finding.reproduce) + "\n");
  }
  if (findings.size() > kMaxFindingsShown)
    out.print(fmt::format("\n--json has {} more\n", findings.size() - kMaxFindingsShown));
  out.json()["findings"] = std::move(all);
}

std::string no_good_run(const Words& entries) {
  const std::string rail = Host{entries.front()}.rail();
  const bool on_one = !rail.empty() && rail == Host{entries.back()}.rail();
  return on_one ? "no good run on " + rail : "no good run";
}

// Throws the verdict, if there is a fault. It names every bad host, as the list of findings may be
// cut short.
void conclude(const Findings& findings, std::size_t links, bool tested) {
  std::set<std::string> hosts;
  std::vector<std::string> parts;
  const Finding* first = nullptr;
  for (const Finding& finding : findings) {
    if (finding.severity != Severity::error) continue;
    if (!first) first = &finding;
    if (finding.id == "all_bad")
      parts.push_back(no_good_run(finding.subjects));
    else if (finding.id != "bad_link")
      hosts.insert(finding.subjects.begin(), finding.subjects.end());
  }
  if (!first) return;
  if (!hosts.empty())
    parts.push_back(fmt::format(
        "{} ({})",
        count_of(hosts.size(), Host{*hosts.begin()}.rail().empty() ? "bad host" : "bad adapter"),
        fold({hosts.begin(), hosts.end()})));
  if (links > 0) parts.push_back(count_of(links, "bad link"));
  throw Error(tested ? ExitCode::fault : ExitCode::cannot_run, first->id,
              (tested ? "found " : "could test nothing, with ") + join(parts, " and "),
              first->next);
}

std::string few_of(const std::set<std::string>& all, const char* noun) {
  return all.size() > 3 ? count_of(all.size(), noun) : join({all.begin(), all.end()}, ", ");
}

std::string heading(const FleetResult& result, const FleetOptions& options) {
  std::set<std::string> devices;
  std::set<std::string> networks;
  const std::vector<HostId> present = result.taking_part();
  for (const HostId id : present) {
    devices.insert(result.hosts[id].device);
    networks.insert(result.hosts[id].network);
  }
  return fmt::format("{}, {}: {} between {} of {}, on {} in {}\n", options.test,
                     kPatternNames.at(static_cast<std::size_t>(options.pattern)),
                     count_of(result.readings.size(), "run"), present.size(),
                     count_of(result.hosts.size(), options.rails.empty() ? "host" : "adapter"),
                     printable(few_of(devices, "device")), few_of(networks, "network"));
}

std::string scale_line(const Scale& scale, const FleetOptions& options) {
  if (scale.typical == 0) return "";
  return fmt::format("typical{}: {}; limit: {}{}\n", scale.is_rate ? "" : " " + options.figure,
                     scale.text(scale.typical), scale.text(scale.limit),
                     options.criteria.threshold
                         ? ""
                         : fmt::format(", which is {:g} times worse", options.criteria.tolerance));
}

// The median of each figure over all pairs.
IoFigures typical_io(const FleetResult& result) {
  IoFigures medians;
  for (auto [key, values] : result.io) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    medians[key] = *middle;
  }
  return medians;
}

// The total bandwidth into each server of an incast.
std::string incast_line(const FleetResult& result) {
  std::map<HostId, double> totals;
  for (const Reading& reading : result.readings)
    if (result.counts(reading)) totals[reading.pair.server] += reading.value;
  if (totals.empty()) return "";
  const auto [least, most] =
      std::ranges::minmax_element(totals, {}, [](auto& one) { return one.second; });
  const auto at = [&](auto total) {
    return fmt::format("{} at {}", format_rate(total->second), result.hosts[total->first].name);
  };
  return least == most ? fmt::format("all clients together: {}\n", at(most))
                       : fmt::format("all clients together: from {} to {}\n", at(least), at(most));
}

// Keeps the end of the label, because that is where neighbouring names differ.
std::string clipped(const std::string& label, std::size_t width) {
  return label.size() <= width ? label : "~" + label.substr(label.size() - width + 1);
}

// The column numbers. Each one starts above its column.
std::string ruler(std::size_t columns, std::size_t pitch) {
  std::string line;
  for (std::size_t column = 1; column <= columns; column++)
    if (column == 1 || column % 5 == 0 || (columns < 10 && pitch > 1)) {
      line.resize((column - 1) * pitch, ' ');
      line += std::to_string(column);
    }
  return line;
}

// The heat map with its key, in 80 columns. It is readable without colour.
std::string draw_map(const FleetResult& result, const Scale& scale, bool colour) {
  const HeatMap map = heat_map(result, scale, kMaxColumns);
  const std::size_t side = map.rows.size();
  const std::size_t pitch = 2 * side <= kMaxColumns ? 2 : 1;
  const std::size_t max_width = kLineWidth - side * pitch - 6;
  std::size_t width = 0;
  for (const std::string& label : map.labels) width = std::clamp(label.size(), width, max_width);

  std::string text = "Clients down, servers across";
  if (map.hosts_per_spot > 1)
    text += fmt::format("; a mark is the worst of {0} hosts by {0}", map.hosts_per_spot);
  text += fmt::format(":\n{:{}}{}\n", "", width + 5, ruler(side, pitch));
  std::set<Heat> used;
  for (std::size_t line = 0; line < side; line++) {
    std::string row =
        fmt::format("{:>{}} {:>2}  ", clipped(map.labels[line], width), width, line + 1);
    for (const Spot& spot : map.rows[line]) {
      const Shade& shade = kShades.at(static_cast<std::size_t>(spot.heat));
      row += paint({&shade.glyph, 1}, shade.colour, colour) + std::string(pitch - 1, ' ');
      used.insert(spot.heat);
    }
    text += row.erase(row.find_last_not_of(' ') + 1) + "\n";
  }
  used.erase(Heat::none);
  std::vector<std::string> key;
  for (const Heat heat : used) {
    const Shade& shade = kShades.at(static_cast<std::size_t>(heat));
    key.push_back(paint({&shade.glyph, 1}, shade.colour, colour) + " " + shade.meaning);
  }
  return text + join(key, "  ") + "\n";
}

}  // namespace

void present_readings(const FleetResult& result, const FleetOptions& options, Output& out) {
  const Scale scale = scale_of(result, options.criteria);
  Findings findings = host_errors(result, options);
  std::size_t links = 0;
  IncastLines lines;
  for (const Culprit& culprit : blame(result, scale))
    if (culprit.kind != Culprit::Kind::link || ++links <= kMaxLinks)
      findings.push_back(finding_of(culprit, result, scale, options, lines));

  out.set("pattern", kPatternNames.at(static_cast<std::size_t>(options.pattern)));
  out.set("unit", scale.is_rate ? "bits_per_s" : options.figure + "_ns");
  out.json()["typical"] = scale.typical;
  out.json()["limit"] = scale.limit;
  out.set("bad_links", links);
  out.json()["left_out"] = result.left_out;
  if (!options.rails.empty())
    for (const std::vector<HostId>& rail : result.by_rail())
      out.json()["rails"].push_back(result.hosts[rail.front()].rail());
  const IoFigures io = typical_io(result);
  if (!io.empty()) out.json()["io"] = io;
  const bool tested = !result.readings.empty();
  if (tested && !out.as_json()) {
    out.print(heading(result, options) + scale_line(scale, options));
    if (!options.criteria.threshold && scale.typical > 0 && result.readings.size() <= 2)
      out.print(fmt::format("One link has nothing to be compared with, so give {} to judge it\n",
                            scale.is_rate ? "--min-bandwidth" : "--max-latency"));
    if (!io.empty()) out.print("\nThe medians of the runs:\n" + io_lines(io));
    if (options.pattern == Pattern::incast && scale.is_rate) out.print(incast_line(result));
    out.print("\n" + draw_map(result, scale, out.colour()));
  }
  show_findings(findings, out);
  if (!result.left_out.empty())
    out.print(fmt::format("\nnot tested: {}{}\n", fold(result.left_out),
                          options.rails == Words{"all"}
                              ? ", as too few hosts have a link and an address there"
                              : "; --device all tests every rail"));
  record_hosts(result, out);
  conclude(findings, links, tested);
}

void present_replies(const FleetResult& result, const std::vector<Json>& replies,
                     const FleetOptions& options, Output& out) {
  Findings findings = host_errors(result, options);
  append(findings, merged_findings(result, replies, options));
  std::vector<HostId> passed;
  std::size_t answered = 0;
  for (HostId id = 0; id < replies.size(); id++) {
    answered += replies[id].is_null() ? 0 : 1;
    if (part_of(replies[id], "ok") == true) passed.push_back(id);
  }
  out.print(fmt::format("{} passed on {} of {}{}{}\n", options.test, passed.size(),
                        count_of(result.hosts.size(), "host"), passed.empty() ? "" : ": ",
                        fold(result.names(passed))));
  show_findings(findings, out);
  record_hosts(result, out);
  conclude(findings, 0, answered > 0);
}

}  // namespace krping::fleet
