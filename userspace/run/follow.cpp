// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/follow.hpp"

#include <algorithm>

#include "run/describe.hpp"

namespace krping {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kTick{250};
constexpr milliseconds kShortestInterval{10};
constexpr std::chrono::seconds kStopLimit{30};

// Tells how a run has moved since the last time that it did.
class Progress {
 public:
  explicit Progress(const Watch& watch) : watch_(watch) {}

  milliseconds until_due() const {
    if (watch_.interval == milliseconds{}) return kTick;
    return std::clamp(std::chrono::ceil<milliseconds>(due_ - Clock::now()), {}, kTick);
  }

  void show(const Run& run) {
    const bool logs = watch_.interval != milliseconds{};
    if (logs ? Clock::now() < due_ : !watch_.out.shows_progress()) return;
    const std::string line = progress_line(run, before_);
    before_ = run.result.local;
    if (logs) {
      watch_.out.note(printable(line) + "\n");
      due_ = std::max(due_ + watch_.interval, Clock::now());
    } else {
      watch_.out.progress(line);
    }
  }

 private:
  const Watch& watch_;
  Clock::time_point due_ = Clock::now() + watch_.interval;
  krp_side before_{};
};

void report_clients(Engine& engine, RunId server, const std::vector<RunId>& ended,
                    const Watch& watch) {
  for (const RunId id : ended) {
    if (id == server || !watch.on_client) continue;
    // Later runs may have pushed it out. The server's own totals still count it.
    try {
      watch.on_client(engine.get(id));
    } catch (const Error& error) {
      if (error.code != "ENOENT") throw;
    } catch (const Refusal& refusal) {
      if (refusal.failure.err != -ENOENT) throw;
    }
  }
}

Run refused(const Step& step, const krp_failure& why) {
  Run run{.options = step.options};
  run.result.state = KRP_STATE_FINISHED;
  run.result.spec = step.spec;
  run.result.failure = why;
  return run;
}

}  // namespace

Flag interval_flag() { return {"interval", "S", "Log a line of progress every S seconds"}; }

milliseconds interval_of(const Arguments& args) {
  const auto ms = args.milliseconds("interval");
  if (ms && (*ms > KRP_TIME_MAX_MS || milliseconds(*ms) < kShortestInterval))
    throw usage_error("--interval " + in_quotes(*args.text("interval")) + " is out of range",
                      "give it from 0.01 seconds to a year");
  return milliseconds(ms.value_or(0));
}

Run follow(Engine& engine, const Step& step, const Watch& watch) {
  RunId id = 0;
  try {
    id = engine.start(step.options, false);
  } catch (const Refusal& refusal) {
    return refused(step, refusal.failure);
  }
  if (watch.on_start) watch.on_start(id);

  for (Progress progress(watch);;) {
    report_clients(engine, id, engine.wait(progress.until_due()), watch);
    const bool wanted = !watch.interrupts.came() && !watch.out.broken();
    Run run = wanted ? engine.get(id) : stop_and_wait(engine, id);
    if (is_over(run.result)) {
      report_clients(engine, id, engine.wait({}), watch);
      return run;
    }
    progress.show(run);
  }
}

Run stop_and_wait(Engine& engine, RunId id) {
  constexpr timespec kPause{.tv_nsec = 20'000'000};
  const auto limit = Clock::now() + kStopLimit;
  Run run = engine.get(id);
  if (!is_over(run.result)) engine.stop(id);
  // Not by events: they go to the process that started it.
  for (; !is_over(run.result); run = engine.get(id)) {
    if (Clock::now() > limit) {
      run.result.state = KRP_STATE_STUCK;
      break;
    }
    nanosleep(&kPause, nullptr);
  }
  return run;
}

}  // namespace krping
