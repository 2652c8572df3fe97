// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Starts cases and collects their results. It tells a driver's fault from the loss of the device
// or the peer, and finds the case that caused a kernel warning.
#include "check/runner.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "bench/bench.hpp"

namespace krping::check {
namespace {

// Each timeout costs seconds, and after this many there is little more to learn.
constexpr unsigned int kMaxTimeouts = 20;
constexpr std::chrono::milliseconds kTick{250};

// A warning that comes again differs in its CPU and its process.
std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

Judgement untried(std::string why) {
  return {.verdict = Verdict::skip, .detail = std::move(why), .untried = true};
}

}  // namespace

bool is_kernel_warning(std::string_view line) {
  constexpr std::array kHeads{"WARNING:",
                              "BUG:",
                              "kernel BUG",
                              "Oops",
                              "UBSAN:",
                              "refcount_t:",
                              "general protection fault",
                              "INFO: task ",
                              "INFO: trying to register non-static key",
                              "rcu: INFO:",
                              "ODEBUG:",
                              "list_add corruption",
                              "list_del corruption",
                              "DMA-API:",
                              "Unable to handle kernel",
                              "Internal error:",
                              "SError Interrupt"};
  // These follow a device's name. Most are the faults of Intel's, AMD's and Arm's IOMMUs.
  constexpr std::array kParts{": BUG:",
                              "DMAR: [DMA",
                              "IO_PAGE_FAULT",
                              "Unhandled context fault",
                              "Unexpected global fault",
                              "Blocked unknown Stream ID"};
  const auto has = [line](const char* part) { return line.find(part) != std::string_view::npos; };
  return std::ranges::any_of(kHeads, [line](const char* head) { return line.starts_with(head); }) ||
         std::ranges::any_of(kParts, has) || (has("smmu") && has(": event 0x"));
}

KernelLog::KernelLog() : fd_(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (fd_) lseek(fd_.get(), 0, SEEK_END);
}

std::string KernelLog::take_warning() {
  std::array<char, 8192> buffer{};
  std::string first;
  while (fd_) {
    const ssize_t len = read(fd_.get(), buffer.data(), buffer.size());
    // EPIPE: some records were overwritten, and the next read goes on after them.
    if (len < 0 && errno == EPIPE) continue;
    if (len <= 0) break;
    std::string_view line(buffer.data(), len);
    line.remove_prefix(line.find(';') + 1);
    line = line.substr(0, line.find('\n'));
    if (first.empty() && is_kernel_warning(line)) first = line;
  }
  return first;
}

void add_warning(Judgement& judgement, const std::string& warning, const std::string& context) {
  if (warning.empty()) return;
  const bool passed = judgement.verdict != Verdict::fail;
  if (passed) judgement = {.verdict = Verdict::fail, .rule = "the kernel logs a warning"};
  if (passed || !judgement.warnings.empty()) judgement.warnings.insert(without_digits(warning));
  if (!judgement.detail.empty()) judgement.detail += "; ";
  judgement.detail += "the kernel logged: " + warning + context;
}

std::optional<Error> Runner::cut_short() const {
  if (loss_ || !settings_.interrupts.came()) return loss_;
  return Error(ECANCELED, "stopped before it finished", "run it again");
}

std::string Runner::take_warning() {
  std::string warning = log_.take_warning();
  if (!warning.empty()) warnings_.emplace_back(warning, latest_);
  return warning;
}

// A warning in a case that fails for another reason is reported here as well. Otherwise --expect
// would accept the warning together with that failure.
std::optional<Result> Runner::other_warnings(const std::vector<Result>& results) {
  take_warning();
  std::optional<Result> others;
  for (const auto& [warning, during] : warnings_) {
    const std::string key = without_digits(warning);
    const auto has_it = [&](const Result& one) { return one.judgement.warnings.contains(key); };
    if (std::ranges::any_of(results, has_it) || (others && has_it(*others))) continue;
    if (!others) others = Result{"kernel-log", during.reproduce, {}, during.engine};
    add_warning(others->judgement, warning, " (during " + during.name + ")");
  }
  return others;
}

// Waits briefly, and calls `done` for the cases that have ended. Returns whether to start more.
bool Runner::collect(Engine& engine, const Done& done) {
  const bool stopping = settings_.interrupts.came();
  std::vector<RunId> ids = engine.wait(stopping ? std::chrono::milliseconds{} : kTick);
  // A stuck run raises no event, so look at every run.
  if (ids.empty() || stopping)
    for (const auto& [id, active] : active_) ids.push_back(id);

  bool more = true;
  for (const RunId id : ids) {
    if (!active_.contains(id)) continue;
    const Run run = stopping ? stop_and_wait(engine, id) : engine.get(id);
    const std::string warning = take_warning();
    for (auto& [other, active] : active_)
      if (active.warning.empty()) active.warning = warning;
    if (!is_over(run.result)) continue;

    // Once a device has gone, its address may lead to another.
    const std::string device = static_cast<const char*>(run.result.local.host.device);
    if (device_.empty()) device_ = device;
    if (!device.empty() && device != device_)
      throw Error(ExitCode::fault, "ENODEV", "its address now leads to " + in_quotes(device),
                  "bring the device back, and run the check again");
    const ActiveCase active = active_.extract(id).mapped();
    if (!run.result.stopped || !stopping) more &= done(active, run);
  }
  return more;
}

// Runs cases from `first` on until `done` wants no more. Returns the next that has not run.
std::size_t Runner::run_until(Engine& engine, const std::vector<Case>& cases, std::size_t first,
                              const Done& done) {
  std::size_t index = first;
  for (bool more = true; more && index < cases.size() && !cut_short(); index++) {
    const Case& one = cases[index];
    if (!one.why_not.empty()) continue;
    latest_ = result(one, {});
    if (settings_.on_start) settings_.on_start(one.name);
    if (settings_.log_file) settings_.log_file->append(latest_.reproduce + "\n");
    if (const Run run = engine.start(latest_.reproduce, false); run.id != 0)
      active_[run.id].index = index;
    else
      more = done({index}, run);
    for (auto& [id, active] : active_) active.alone &= active_.size() == 1;
    while (active_.size() >= (one.in_userspace ? 1 : settings_.jobs)) more &= collect(engine, done);
  }
  while (!active_.empty()) collect(engine, done);
  return index;
}

Run Runner::ask(const std::string& options) {
  std::optional<Run> answer;
  run_until(engine_, {{kConnectRung, options}}, 0,
            [&](const ActiveCase& /*active*/, const Run& run) {
              answer = run;
              return true;
            });
  if (!answer) throw Error(ECANCELED, "stopped before it began", "run it again");
  return *answer;
}

// Throws if no probe connects. It tries twice, because a faulty driver may fail only sometimes.
void Runner::require_connection() {
  if (!error_of(ask("probe=setup"))) return;
  const Run run = ask("probe=setup");
  std::optional<Error> error = error_of(run);
  if (!error) return;
  // As in the middle of a run, a device or a peer that is lost is a fault.
  const int err = run.result.failure.err;
  if (err == -ENODEV || err == -ECONNREFUSED || judge(run).verdict == Verdict::fail)
    error->exit = ExitCode::fault;
  throw Error(*error);
}

// Cases that failed as the device or the peer was lost become untried. Kernel warnings still count.
void Runner::give_up(const Error& why, const std::vector<Case>& cases,
                     std::vector<std::size_t> unconfirmed, Judgements& judged) {
  if (unconfirmed.empty())
    for (const auto& [id, active] : active_) unconfirmed.push_back(active.index);
  active_.clear();
  if (settings_.interrupts.came()) return;
  const std::string name = unconfirmed.empty() ? latest_.name : cases[unconfirmed.front()].name;
  loss_ =
      Error(why.exit, why.code,
            fmt::format("the check of {} was cut short during {}: {}", device_, name, why.what()),
            why.next, why.reason);
  const bool is_exhausted = why.code == "ENOMEM" || why.code == "ETIMEDOUT" || why.code == "EIO";
  for (const std::size_t index : unconfirmed) {
    // Churn looks for just this: a device that is there, and can make nothing that works.
    if (is_exhausted && cases[index].name.starts_with("churn/") &&
        judged[index].verdict == Verdict::fail)
      continue;
    const std::string& detail = judged[index].detail;
    judged[index] = untried(detail.empty() ? "it was cut short" : "it was cut short: " + detail);
  }
}

// Reruns each suspect alone, to find which one causes a warning. If none does, as with
// WARN_ON_ONCE(), they all fail.
void Runner::trace_warnings(const std::vector<Case>& cases, const std::vector<ActiveCase>& suspects,
                            Judgements& judged) {
  const std::size_t before = warnings_.size();
  for (const ActiveCase& active : suspects) {
    const Judgement again = run_one(cases[active.index]).judgement;
    if (again.verdict == Verdict::fail) judged[active.index] = again;
  }
  if (warnings_.size() != before) return;
  for (const ActiveCase& active : suspects)
    add_warning(judged[active.index], active.warning, " (once, while several cases ran)");
}

std::vector<Result> Runner::run_on(Engine& engine, const std::vector<Case>& cases) {
  Judgements judged;
  std::vector<ActiveCase> suspects;
  std::vector<std::size_t> unconfirmed;  // their verdicts stand only if a probe still connects
  std::vector<std::size_t> crowded_out;  // refused as busy while other cases of ours ran
  const auto done = [&](const ActiveCase& active, const Run& run) {
    Judgement& judgement = judged[active.index] = judge(run);
    timeouts_ += judgement.timed_out ? 1 : 0;
    if (judgement.verdict == Verdict::fail || judgement.untried)
      unconfirmed.push_back(active.index);
    if (!active.alone && run.result.failure.reason == KRP_REASON_SERVER_BUSY)
      crowded_out.push_back(active.index);
    if (active.alone)
      add_warning(judgement, active.warning);
    else if (!active.warning.empty())
      suspects.push_back(active);
    return unconfirmed.empty();
  };
  try {
    for (std::size_t next = 0; next < cases.size() && !cut_short() && timeouts_ < kMaxTimeouts;
         unconfirmed.clear()) {
      next = run_until(engine, cases, next, done);
      if (!unconfirmed.empty()) require_connection();
    }
  } catch (const Error& error) {
    give_up(error, cases, unconfirmed, judged);
  }
  for (const std::size_t index : crowded_out) judged[index] = run_one(cases[index]).judgement;
  trace_warnings(cases, suspects, judged);

  std::vector<Result> results;
  for (std::size_t index = 0; index < cases.size(); index++) {
    const Case& one = cases[index];
    Judgement judgement{.verdict = Verdict::skip, .detail = one.why_not};
    if (judged.contains(index))
      judgement = judged[index];
    else if (one.why_not.empty())
      judgement = untried(cut_short() ? "not run, as the check was cut short"
                                      : "not run, as so many cases before it had timed out");
    results.push_back(result(one, judgement));
  }
  return results;
}

Result Runner::run_one(const Case& one) {
  const unsigned int timeouts = std::exchange(timeouts_, 0);
  Result result = run({one}).front();
  timeouts_ += timeouts;
  return result;
}

std::vector<Result> Runner::run_in_userspace(const std::vector<Case>& cases) {
  if (settings_.kind == KRP_ENGINE_USER) return run(cases);
  std::vector<Result> results = run_on(*make_engine(KRP_ENGINE_USER), cases);
  // A check of the kernel's verbs is complete even if this host has no userspace verbs.
  for (Result& result : results) result.judgement.untried &= cut_short().has_value();
  return results;
}

}  // namespace krping::check
