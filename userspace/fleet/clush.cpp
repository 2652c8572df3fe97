// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The leader's side of the agents.
#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "fleet/agent.hpp"

namespace krping::fleet {
namespace {

using std::chrono::milliseconds;

constexpr int kTickMs = 100;
constexpr int kMaxMissed = 5;  // keepalives
constexpr milliseconds kMinSilence{60'000};
constexpr milliseconds kExitLimit{3000};
constexpr std::size_t kMaxErrorText = 300;
constexpr std::string_view kExited = ": exited with exit code ";
// srun has no shell to exit with 127, so only these words tell that it could not run a program.
constexpr std::string_view kExecFailed = "execve(): ";
constexpr const char* kCheckHealth = "look at its console and its kernel log";

std::string seconds_text(milliseconds time) {
  return fmt::format("{:.6g}", static_cast<double>(time.count()) / 1000);
}

const char* login_advice(const Access& access) {
  if (access.by_launcher)
    return "try the launcher by hand (with srun, sinfo shows whether the host is busy or down); "
           "--exclude leaves the host out";
  return "check that it is up and that ssh gets in without a question; --exclude leaves it out";
}

// Keeps the last line, unless it only reports the exit, as srun and kubectl do after the cause.
void note_error(std::string& kept, std::string_view line) {
  if (!kept.empty() && line.find(" with exit code ") != std::string_view::npos) return;
  // The start of that line names the host, which would keep hosts from sharing a finding.
  if (const std::size_t at = line.find(kExecFailed); at != std::string_view::npos)
    line.remove_prefix(at);
  kept = line.substr(0, kMaxErrorText);
}

}  // namespace

const Json& part_of(const Json& object, const char* key) {
  static const Json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

std::string text_in(const Json& object, const char* key) {
  const Json& part = part_of(object, key);
  return part.is_string() ? part.get<std::string>() : "";
}

std::optional<Error> error_in(const Json& reply) {
  const Json& error = part_of(reply, "error");
  if (error.is_null()) return std::nullopt;
  return Error(ExitCode::fault, text_in(error, "code"), text_in(error, "message"),
               text_in(error, "next"));
}

// clush keeps no more sessions open than its fan-out, and ours stay open. So each batch of hosts
// has its own clush, which also keeps a request from being copied to thousands of hosts.
struct Agents::Batch {
  explicit Batch(Words words) : clush(std::move(words), "clustershell") {}
  Child clush;
  std::map<std::string, HostId, std::less<>> hosts;
  Clock::time_point started = Clock::now();
  std::string last_error;  // the last line on standard error that names no host
};

// NOLINTNEXTLINE(bugprone-exception-escape): a null Json throws nothing
struct Agents::State {
  Batch* batch = nullptr;
  std::string token;       // once it has answered
  std::string last_error;  // its last line on standard error
  int missed_keepalives = 0;
  Json reply;
};

Agents::Agents(std::vector<Host>& hosts, Access access, const Interrupts& interrupts)
    : hosts_(hosts), access_(std::move(access)), interrupts_(interrupts), states_(hosts.size()) {}

// An agent exits at the end of its input. If one is slow, destroying its batch ends its ssh.
Agents::~Agents() {
  for (Batch& batch : batches_) batch.clush.end_input();
  for (const auto limit = Clock::now() + kExitLimit; !batches_.empty() && Clock::now() < limit;) {
    poll_batches();
    for (Batch& batch : batches_) batch.clush.exchange();
    batches_.remove_if([](const Batch& batch) { return batch.clush.ended(); });
  }
}

void Agents::start_batch(HostId first, HostId end) {
  Words words = access_.clush;
  append(words, {"--color=never", fmt::format("--fanout={}", end - first), "-O",
                 "command_timeout=0", "-O", "verbosity=1", "-O",
                 fmt::format("connect_timeout={}", access_.login.count() / 1000 + 1)});
  for (HostId id = first; id < end; id++) append(words, {"-w", hosts_[id].name});
  words.push_back(fmt::format("{} fleet --member {}", access_.tool,
                              std::max(kMinSilence, 3 * access_.timeout).count() / 1000));
  try {
    batches_.emplace_back(std::move(words));
  } catch (Error& error) {
    if (error.err == EMFILE) error.next = "raise --fanout, or the limit on open files (ulimit -n)";
    throw;
  }
  Batch& batch = batches_.back();
  for (HostId id = first; id < end; id++) {
    batch.hosts[hosts_[id].name] = id;
    states_[id].batch = &batch;
  }
}

bool Agents::is_logging_in(HostId id) const {
  return !hosts_[id].error && states_[id].token.empty();
}

void Agents::fail_host(HostId id, const char* code, const std::string& why,
                       const std::string& next) {
  if (!hosts_[id].error) hosts_[id].error.emplace(ExitCode::fault, code, why, next);
}

void Agents::on_host_exit(HostId id, std::string_view status) {
  const State& state = states_[id];
  const std::string said = state.last_error.empty() ? "" : ": " + state.last_error;
  if (!state.token.empty())
    fail_host(id, "host_lost", fmt::format("was lost during the test{}", said), kCheckHealth);
  else if (status == "255" || status.empty())
    fail_host(id, "host_down", "cannot be logged in to" + said, login_advice(access_));
  else if (access_.by_launcher && status == "1")
    fail_host(id, "host_down", "is not reached by the launcher" + said, login_advice(access_));
  else if (status == "127" && state.last_error.find("sudo: ") != std::string::npos &&
           state.last_error.find("krpingctl") == std::string::npos)
    fail_host(id, "no_tool", "has no sudo" + said, "leave out --sudo, or pass --user root");
  else if (status == "127" || status == "126" || state.last_error.starts_with(kExecFailed))
    fail_host(id, "no_tool", "cannot find or run krpingctl" + said,
              "install it there, or say where it is with --remote-path");
  else
    fail_host(id, "no_tool", fmt::format("ended krpingctl with status {}{}", status, said),
              "install this version of krpingctl there; --sudo must need no password");
}

void Agents::on_message(HostId id, std::string_view message) {
  constexpr int kMaxDepth = 16;
  State& state = states_[id];
  const Json json = Json::parse(
      message, [](int depth, Json::parse_event_t, Json&) { return depth < kMaxDepth; }, false);
  state.missed_keepalives = 0;
  if (state.token.empty()) state.token = printable(text_in(json, "token"));
  if (part_of(json, "result").is_object()) state.reply = json["result"];
  state.last_error.clear();
}

// clush prints "HOST: LINE" for a host's output, and "clush: HOST: exited with exit code N".
void Agents::on_line(Batch& batch, const Child::Line& line) {
  std::string_view rest = line.text;
  const bool is_exit = rest.starts_with("clush: ") && rest.find(kExited) != std::string_view::npos;
  if (is_exit) rest.remove_prefix(rest.find(' ') + 1);
  const std::size_t colon = rest.find(": ");
  const auto host = batch.hosts.find(rest.substr(0, colon));
  if (colon == std::string_view::npos || host == batch.hosts.end()) {
    if (line.is_error && !trim(rest).empty()) batch.last_error = rest.substr(0, kMaxErrorText);
    return;
  }
  if (is_exit) return on_host_exit(host->second, rest.substr(rest.rfind(' ') + 1));
  rest = trim(rest.substr(colon + 2));
  // Not only at the start, as a login script may have left a line unfinished.
  if (const std::size_t mark = rest.find(kMark); mark != std::string_view::npos)
    on_message(host->second, rest.substr(mark + kMark.size()));
  else if (line.is_error && !rest.empty() && !rest.starts_with("next: "))
    note_error(states_[host->second].last_error, rest);
}

// Silence is counted in keepalives and not in time, so that a stall of ours is not blamed on a
// host.
void Agents::send_keepalive() {
  next_keepalive_ = Clock::now() + access_.timeout / kMaxMissed;
  for (Batch& batch : batches_) batch.clush.send("\n");
  for (HostId id = 0; id < hosts_.size(); id++)
    if (!states_[id].token.empty() && states_[id].missed_keepalives++ == kMaxMissed)
      fail_host(id, "host_lost",
                fmt::format("fell silent for {} s during the test", seconds_text(access_.timeout)),
                kCheckHealth);
}

void Agents::poll_batches() const {
  std::vector<pollfd> ready;
  for (const Batch& batch : batches_)
    for (const pollfd& one : batch.clush.poll_set()) ready.push_back(one);
  poll(ready.data(), ready.size(), kTickMs);
}

void Agents::pump() {
  poll_batches();
  for (Batch& batch : batches_) {
    if (batch.clush.ended()) continue;
    for (const Child::Line& line : batch.clush.exchange()) on_line(batch, line);
    if (!batch.clush.ended()) continue;
    for (const auto& [name, id] : batch.hosts) {
      if (states_[id].last_error.empty()) states_[id].last_error = batch.last_error;
      on_host_exit(id, "");
    }
  }
  if (Clock::now() >= next_keepalive_) send_keepalive();
}

void Agents::log_in(Output& out) {
  for (HostId started = 0; !interrupts_.came(); pump()) {
    std::size_t waiting = 0;
    for (HostId id = 0; id < started; id++) {
      if (is_logging_in(id) && Clock::now() > states_[id].batch->started + access_.login)
        fail_host(id, "host_down",
                  fmt::format("did not answer a login within {} s", seconds_text(access_.login)),
                  login_advice(access_));
      waiting += is_logging_in(id) ? 1 : 0;
    }
    if (waiting == 0 && started == hosts_.size()) return;
    out.progress(fmt::format("logging in: {} of {} hosts", started - waiting, hosts_.size()));
    // A few dead hosts do not hold up the next batch.
    if (started < hosts_.size() && 2 * waiting <= access_.fanout) {
      const HostId end = std::min(hosts_.size(), started + access_.fanout - waiting);
      start_batch(std::exchange(started, end), end);
    }
  }
}

bool Agents::is_busy(HostId id) const {
  return !interrupts_.came() && !hosts_[id].error && states_[id].reply.is_null();
}

bool Agents::await(const std::vector<Request>& requests, milliseconds limit) {
  const auto deadline = Clock::now() + limit;
  for (const Request& request : requests)
    for (; is_busy(request.host); pump())
      if (Clock::now() > deadline) return false;
  return true;
}

std::vector<Json> Agents::ask(const std::vector<Request>& requests, milliseconds limit) {
  if (interrupts_.came()) return std::vector<Json>(requests.size());
  for (const auto& [id, words] : requests) {
    State& state = states_[id];
    state.reply = nullptr;
    if (!hosts_[id].error)
      state.batch->clush.send(state.token + " " +
                              Json(words).dump(-1, ' ', true, Json::error_handler_t::replace) +
                              "\n");
  }
  // A very slow link outlasts the limit too, and must not be mistaken for a stuck host.
  if (!await(requests, limit)) {
    for (const Request& request : requests)
      if (const State& state = states_[request.host]; is_busy(request.host))
        state.batch->clush.send(fmt::format("{}{}\n", state.token, kStop));
    await(requests, 3 * access_.timeout);
    for (const auto& [id, words] : requests)
      if (is_busy(id))
        fail_host(id, "host_lost",
                  fmt::format("would not stop '{}' after {} s, so its driver may be stuck",
                              words.front(), seconds_text(limit)),
                  kCheckHealth);
  }
  return transformed(requests,
                     [&](const Request& one) { return std::move(states_[one.host].reply); });
}

}  // namespace krping::fleet
