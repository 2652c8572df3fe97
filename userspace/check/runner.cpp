// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/runner.hpp"

#include <fcntl.h>

#include "engine/engines.hpp"
#include "output/text.hpp"
#include "run/follow.hpp"

namespace krping::check {
namespace {

// Each costs seconds, and after this many there is little more to learn.
constexpr unsigned int kMostWaits = 12;
constexpr std::chrono::milliseconds kTick{250};

}  // namespace

void add_complaint(Judgement& judgement, const std::string& complaint) {
  if (complaint.empty()) return;
  if (judgement.verdict != Verdict::fail)
    judgement = {.verdict = Verdict::fail, .rule = "the kernel complains"};
  judgement.detail += (judgement.detail.empty() ? "" : "; ") + ("the kernel logged: " + complaint);
}

Journal::Journal(const std::string& path)
    : path_(path), fd_(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!fd_) throw system_error(errno, "cannot open " + in_quotes(path), "give --log another file");
  // A new file survives a panic only once its folder has been synced.
  syncfs(fd_.get());
}

void Journal::write(const std::string& line) const {
  if (!fd_) return;
  const std::string text = line + "\n";
  errno = ENOSPC;
  // A terminal or a pipe cannot be synced, and need not be.
  if (::write(fd_.get(), text.data(), text.size()) != std::ssize(text) ||
      (fdatasync(fd_.get()) != 0 && errno != EINVAL))
    throw system_error(errno, "cannot write " + in_quotes(path_), "give --log another file");
}

void Runner::land(std::map<RunId, Flight>& flights, const Done& done) {
  std::vector<RunId> ids = engine_.wait(kTick);
  // No event tells of a run that is stuck.
  if (ids.empty() || interrupted())
    for (const auto& [id, flight] : flights) ids.push_back(id);
  if (const std::string complaint = log_.take_complaint(); !complaint.empty())
    for (auto& [id, flight] : flights)
      if (flight.complaint.empty()) flight.complaint = complaint;

  for (const RunId id : ids) {
    if (!flights.contains(id)) continue;
    const Run run = interrupted() ? stop_and_wait(engine_, id) : engine_.get(id);
    if (!is_over(run.result)) continue;
    const Flight flight = flights.extract(id).mapped();
    if (!run.result.stopped || !interrupted()) done(flight, run);
  }
}

void Runner::fly(const std::vector<Case>& cases, std::size_t jobs, const Done& done) {
  std::map<RunId, Flight> flights;
  for (std::size_t index = 0; index < cases.size() && !interrupted(); index++) {
    if (!cases[index].why_not.empty() || waited_in_vain_ >= kMostWaits) continue;
    const std::string options = whole(cases[index].options);
    if (settings_.on_start) settings_.on_start(cases[index].name);
    settings_.journal.write(options);
    try {
      flights[engine_.start(options, false)].index = index;
    } catch (const Refusal& refusal) {
      Run refused{.options = options};
      refused.result.state = KRP_STATE_FINISHED;
      refused.result.failure = refusal.failure;
      done({index}, refused);
    }
    for (auto& [id, flight] : flights) flight.alone &= flights.size() == 1;
    while (flights.size() >= jobs) land(flights, done);
  }
  while (!flights.empty()) land(flights, done);
}

Run Runner::ask(const std::string& options) {
  std::optional<Run> answer;
  fly({{"", options}}, 1, [&](const Flight& /*flight*/, const Run& run) { answer = run; });
  if (!answer)
    throw Error(ExitCode::cannot_run, "ECANCELED", "stopped before it began", "run it again");
  return *answer;
}

Result Runner::run_one(const Case& one) {
  const unsigned int waits = std::exchange(waited_in_vain_, 0);
  const std::vector<Result> results = run({one});
  waited_in_vain_ += waits;
  return results.empty() ? result(one, {Verdict::skip}) : results.front();
}

std::vector<Result> Runner::run(const std::vector<Case>& cases) {
  std::map<std::size_t, Judgement> judged;
  std::vector<Flight> suspects;
  fly(cases, settings_.jobs, [&](const Flight& flight, const Run& run) {
    Judgement& judgement = judged[flight.index] = judge(run);
    waited_in_vain_ += judgement.slow ? 1 : 0;
    if (flight.alone)
      add_complaint(judgement, flight.complaint);
    else if (!flight.complaint.empty())
      suspects.push_back(flight);
  });

  // A warning is the fault of the case that brings it back alone. Some come only once.
  bool came_back = false;
  for (const Flight& flight : suspects) {
    const Judgement again = run_one(cases[flight.index]).judgement;
    came_back |= again.detail.find("the kernel logged") != std::string::npos;
    if (again.verdict == Verdict::fail) judged[flight.index] = again;
  }
  for (const Flight& flight : came_back ? std::vector<Flight>{} : suspects)
    add_complaint(judged[flight.index], flight.complaint + " (once, while several cases ran)");

  std::vector<Result> results;
  for (std::size_t index = 0; index < cases.size(); index++) {
    const Case& one = cases[index];
    Judgement judgement{.verdict = Verdict::skip, .detail = one.why_not};
    if (judged.contains(index))
      judgement = judged[index];
    else if (one.why_not.empty() && interrupted())
      continue;
    else if (one.why_not.empty())
      judgement.detail = "not run, as so many cases before it had timed out";
    results.push_back(result(one, judgement));
  }
  return results;
}

std::vector<Result> Runner::run_in_userspace(const std::vector<Case>& cases) {
  Settings settings = settings_;
  settings.kind = KRP_ENGINE_USER;
  settings.jobs = 1;
  const auto own = settings_.kind == settings.kind ? nullptr : make_engine(settings.kind);
  std::vector<Result> results = Runner(own ? *own : engine_, settings).run(cases);
  // Those cases have answered for it.
  log_.take_complaint();
  return results;
}

}  // namespace krping::check
