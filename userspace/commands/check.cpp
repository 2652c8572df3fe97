// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// krpingctl check.
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "check/report.hpp"
#include "engine/engines.hpp"
#include "run/plan.hpp"

namespace krping {
namespace check {
namespace {

constexpr std::uint64_t kJobs = 4;

// Opened before the check, so that a bad path costs no time, but emptied only after it.
class Report {
 public:
  explicit Report(const std::string& path)
      : path_(path), fd_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
    if (!fd_) throw failure();
  }

  void write(const std::string& text) const {
    errno = ENOSPC;
    if (::write(fd_.get(), text.data(), text.size()) != std::ssize(text) ||
        (ftruncate(fd_.get(), std::ssize(text)) != 0 && errno != EINVAL))
      throw failure();
  }

 private:
  Error failure() const {
    return system_error(errno, "cannot write " + in_quotes(path_), "give --junit another file");
  }

  std::string path_;
  Fd fd_;
};

bool chooses_memory(const Arguments& args) { return args.has("memory") || args.has("map-at"); }

krp_engine engine_of(const Arguments& args) {
  if (!chooses_memory(args)) return chosen_engine(args);
  if (args.has("engine") && chosen_engine(args) != KRP_ENGINE_USER)
    throw usage_error("--memory and --map-at need the userspace engine", "drop --engine");
  return KRP_ENGINE_USER;
}

Memory memory_of(const Arguments& args) {
  try {
    OptionString options("server");
    if (const auto kind = args.text("memory")) options.add("memory", *kind);
    if (const auto address = args.text("map-at")) options.add("map_at", *address);
    const krp_spec spec = make_step(options.text(), KRP_ENGINE_USER).spec;
    return {static_cast<const char*>(spec.memory), spec.map_at};
  } catch (const Error& error) {
    throw in_flags(error, false);
  }
}

std::uint64_t jobs_of(const Arguments& args) {
  // The last line of a log must be the case that was running.
  const std::uint64_t jobs =
      args.number_within("jobs", args.has("log") || chooses_memory(args) ? 1 : kJobs, 32);
  if (jobs > 1 && chooses_memory(args))
    throw usage_error("cases that run at once would compete for --memory and --map-at",
                      "drop --jobs");
  return jobs;
}

Wishes wishes_of(const Arguments& args) {
  Wishes wishes{.only = args.all("only"),
                .seed = args.number("seed"),
                .global_key = args.has("global-key"),
                .dangerous = args.has("dangerous"),
                .memory = memory_of(args)};
  if (const auto ms = args.milliseconds("explore")) {
    if (*ms == 0 || *ms > KRP_TIME_MAX_MS)
      throw usage_error("--explore is out of range", "give it from 0.001 seconds to a year");
    wishes.explore = std::chrono::milliseconds(*ms);
    if (!wishes.seed) wishes.seed = std::random_device()();
  }
  const std::vector<Case> all = catalogue({});
  for (const std::string& glob : wishes.only)
    if (std::none_of(all.begin(), all.end(),
                     [&](const Case& one) { return matches({glob}, one.name); }))
      throw usage_error("--only " + in_quotes(glob) + " matches no case",
                        "krpingctl check --list names them");
  if (wishes.global_key && engine_of(args) != KRP_ENGINE_KERNEL)
    throw usage_error("--global-key needs the kernel engine", "drop one of them");
  if (args.has("port") && !args.has("peer"))
    throw usage_error("--port is that of --peer", "add --peer HOST, or drop --port");
  return wishes;
}

// The role and the addresses, for each device to check.
std::vector<std::string> prefixes(const Arguments& args) {
  const std::vector<Port> all = find_ports();
  const bool named = !args.operands.empty();
  const std::vector<Port> ports = named ? ports_named(all, args.operands.front()) : all;
  if (const auto peer = args.text("peer")) {
    Arguments route{.operands = {*peer}};
    if (named) route.flags["device"] = args.operands;
    OptionString options("client");
    options.add(client_route(route, all));
    options.add("port", std::to_string(args.number_within("port", KRP_DEFAULT_PORT, 65535)));
    return {options.text()};
  }
  const std::vector<krp_addr> usable = usable_addresses(ports);
  std::vector<std::string> found;
  std::set<std::string> devices;
  for (const krp_addr& address : usable) {
    for (const Port& port : ports) {
      const auto same = [&](const krp_addr& other) { return same_address(address, other); };
      if (std::none_of(port.addresses.begin(), port.addresses.end(), same)) continue;
      if (devices.insert(port.device).second)
        found.push_back("loopback,addr=" + address_text(address));
      break;
    }
  }
  return found;
}

// Two devices on one interface share its addresses, and the connection manager picks either.
void insist_on_device(const Arguments& args, const Survey& survey) {
  if (args.operands.empty()) return;
  for (const Port& port : ports_named(find_ports(), args.operands.front()))
    if (port.device == survey.name()) return;
  throw Error(ExitCode::cannot_run, "ENODEV",
              fmt::format("the address of {} led to {}", in_quotes(args.operands.front()),
                          in_quotes(survey.name())),
              "remove one of the two devices from that interface");
}

void conclude(const std::vector<Survey>& surveys, const std::optional<Expectation>& expected,
              bool interrupted, Output& out) {
  std::size_t faults = 0;
  bool tried = false;
  std::set<std::string> reasons;
  for (const Survey& survey : surveys) {
    for (const Finding& finding : survey.findings) faults += finding.verdict == Verdict::fail;
    for (const Result& result : survey.results) {
      tried |= result.judgement.verdict != Verdict::skip;
      reasons.insert(result.judgement.detail);
    }
  }
  if (expected) {
    const Changes changes = expected->compare(surveys);
    record(out, changes);
    out.print("\n" + summary(changes));
    if (!changes.worse.empty())
      throw Error(ExitCode::fault, "worse",
                  count_of(changes.worse.size(), "verdict") + " got worse than expected",
                  "run those cases with --only, or their reproducers");
  } else if (faults != 0) {
    throw Error(ExitCode::fault, "fault", "found " + count_of(faults, "fault"),
                "send the reproducers to the driver's maintainers; --expect accepts known ones");
  }
  if (interrupted)
    throw Error(ExitCode::cannot_run, "ECANCELED", "stopped before it finished", "run it again");
  if (!tried) {
    // One reason for them all, such as no huge pages, holds its own remedy.
    throw Error(ExitCode::cannot_run, "EOPNOTSUPP", "none of these cases can be tried here",
                reasons.size() == 1 ? *reasons.begin() : "--verbose gives the reason for each");
  }
}

void run(const Arguments& args, Output& out) {
  const Wishes wishes = wishes_of(args);
  const krp_engine kind = engine_of(args);
  if (args.has("list")) {
    Survey listed;
    for (const Case& one : catalogue({})) {
      if (!matches(wishes.only, one.name)) continue;
      out.print(one.name + "\n");
      listed.results.push_back({one.name, "", {.verdict = Verdict::skip, .detail = "only listed"}});
    }
    return record(out, std::vector{listed});
  }
  const std::uint64_t jobs = jobs_of(args);
  std::optional<Expectation> expected;
  if (const auto path = args.text("expect")) expected.emplace(report::load(*path));
  const std::vector<std::string> targets = prefixes(args);
  const std::unique_ptr<Engine> engine = make_engine(kind);
  const Journal journal = args.has("log") ? Journal(args.all("log").front()) : Journal();
  std::optional<Report> xml;
  if (const auto path = args.text("junit")) xml.emplace(*path);

  const Interrupts interrupts;
  std::vector<Survey> surveys;
  for (const std::string& prefix : targets) {
    if (interrupts.came()) break;
    Runner runner(*engine, {prefix, kind, jobs, journal, interrupts,
                            [&out](const std::string& name) { out.progress(name); }});
    const Survey& latest = surveys.emplace_back(survey(runner, wishes));
    insist_on_device(args, latest);
    record(out, surveys);
    if (surveys.size() > 1) out.print("\n");
    if (args.has("verbose")) out.print(case_table(latest, out.colour()));
    out.print(summary(latest, out.colour()));
  }
  if (xml) xml->write(junit(surveys));
  conclude(surveys, expected, interrupts.came(), out);
}

}  // namespace
}  // namespace check

Command check_command() {
  return {
      .name = "check",
      .summary = "Find a driver's memory registration bugs, with a reproducer for each",
      .operands = "[DEVICE]",
      .max_operands = 1,
      .flags = {{"peer", "HOST", "Put the target on a host that runs serve --allow-probe"},
                {"port", "N", "The peer's port (default 7174)"},
                engine_flag(),
                {"memory", "KIND",
                 "Check with the user engine, in this kind of memory, as for ping"},
                {"map-at", "ADDRESS", "Check with the user engine, with buffers at this address"},
                {"only", "GLOB", "Run these cases, such as 'keys/*'; may repeat", true},
                {"list", "", "Name the cases, and run none"},
                {"global-key", "", "Also try the key that opens all memory to the other end"},
                {"dangerous", "", "Also run cases that are known to crash a stock driver"},
                {"explore", "S", "Run random probes for S seconds, and shrink those that fail"},
                {"seed", "N", "Of --explore; without it, shuffles the cases"},
                {"expect", "FILE", "Fail only for verdicts that are worse than in this --json"},
                {"log", "FILE", "Append and sync each string before it runs, one at a time"},
                {"junit", "FILE", "Write JUnit XML"},
                {"jobs", "N", "Cases at once (default 4)"},
                {"verbose", "", "List every case"}},
      .examples = {{"check mlx5_0", "The whole catalogue, by loopback"},
                   {"check rxe0 --expect before.json", "Did a patch make anything worse?"},
                   {"check mlx5_0 --memory shm-huge --only memory", "Large READs into huge pages"},
                   {"check rxe0 --explore 60 --log probes.txt", "Look further; survive a panic"}},
      .run = check::run};
}

}  // namespace krping
