// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "run/describe.hpp"
#include "run/json.hpp"

namespace krping {
namespace {

// What is printed and recorded, as it happens.
class Report {
 public:
  Report(Output& out, const Plan& plan) : out_(out), alone_(plan.steps.size() == 1) {}

  void add(const Outcome& outcome) {
    record(out_, outcome);
    const krp_result& result = outcome.run.result;
    if (!has_run(result) && !table_) return;
    if (!table_) {
      out_.print(printable(headline(result)) + "\n");
      table_ = results_table(static_cast<krp_test>(result.spec.test));
      if (!is_lone_ping(result)) out_.print(table_->heading(out_.colour()));
    }
    out_.print(is_lone_ping(result) ? ping_summary(result)
                                    : table_->line(results_row(outcome), out_.colour()));
    for (const std::string& note : footnotes(result))
      if (std::find(notes_.begin(), notes_.end(), note) == notes_.end()) notes_.push_back(note);
    if (is_lone_ping(result) && !outcome.error)
      notes_.push_back(paint("passed", Colour::green, out_.colour()));
  }

  void finish(const std::vector<Skip>& skipped) {
    for (const Skip& skip : skipped) {
      record(out_, skip);
      out_.print(fmt::format("{} {}{}: {}\n", paint("skipped", Colour::yellow, out_.colour()),
                             krp_modes[skip.mode].name,
                             skip.size != 0 ? " from size " + format_size(skip.size) : "",
                             printable(skip.reason)));
    }
    for (const std::string& note : notes_) out_.print(note + "\n");
  }

 private:
  bool is_lone_ping(const krp_result& result) const {
    return alone_ && result.spec.test == KRP_TEST_PING;
  }

  Output& out_;
  bool alone_;
  std::optional<Table> table_;
  std::vector<std::string> notes_;
};

class Sweep {
 public:
  Sweep(const Plan& plan, Output& out) : plan_(plan), out_(out), report_(out, plan) {}

  bool wants(const Step& step) {
    if (ended_) return false;
    if (step.spec.mode != dropped_) return true;
    if (!why_dropped_.empty())
      skipped_.push_back({dropped_, step.spec.size, std::exchange(why_dropped_, "")});
    return false;
  }

  void take(const Step& step, Outcome outcome) {
    const auto mode = static_cast<krp_mode>(step.spec.mode);
    if (outcome.error && is_unavailable(*outcome.error, mode)) {
      skipped_.push_back({mode, mode == last_run_ ? step.spec.size : 0, outcome.error->what()});
      if (!unavailable_) unavailable_ = outcome.error;
      drop(mode, "");
      return;
    }
    if (outcome.error && outcome.error->code == "ECONNREFUSED" && last_run_ != KRP_MODE_NONE)
      outcome.error->next =
          "a sweep connects once for each size and mode, and a server started with --once, or "
          "without persist, takes one run only: start it as plain krpingctl serve";
    report_.add(outcome);
    if (has_run(outcome.run.result)) last_run_ = mode;
    if (!outcome.error) return;

    if (outcome.error->exit != ExitCode::fault) return end_with(*outcome.error);
    // Larger sizes would only fail again, maybe slowly. Another mode may well work.
    if (outcome.error->code != "too_slow") drop(mode, "it failed at a smaller size");
    fail(*outcome.error);
  }

  void end_with(const Error& error) {
    fail(error);
    ended_ = true;
  }

  void finish() {
    report_.finish(skipped_);
    if (error_) throw Error(*error_);
    if (last_run_ == KRP_MODE_NONE && unavailable_) throw Error(*unavailable_);
  }

 private:
  bool is_unavailable(const Error& error, krp_mode mode) const {
    return plan_.every_mode && (error.code == "EOPNOTSUPP" || error.exit == ExitCode::usage ||
                                (error.code == "EPERM" && mode == KRP_MODE_DMA_MR));
  }

  void drop(krp_mode mode, const std::string& why) {
    dropped_ = mode;
    why_dropped_ = why;
  }

  // The first error is the command's. Later ones are told as they come.
  void fail(const Error& error) {
    if (!error_)
      error_ = error;
    else if (error.code != "too_slow")
      out_.note(
          fmt::format("also: {}\n  next: {}\n", printable(error.what()), printable(error.next)));
  }

  const Plan& plan_;
  Output& out_;
  Report report_;
  std::vector<Skip> skipped_ = plan_.skipped;
  krp_mode last_run_ = KRP_MODE_NONE;
  krp_mode dropped_ = KRP_NUM_MODES;
  std::string why_dropped_;
  std::optional<Error> error_;
  std::optional<Error> unavailable_;
  bool ended_ = false;
};

}  // namespace

void sweep(Engine& engine, const Plan& plan, const Thresholds& thresholds, const Watch& watch,
           const Wording& wording) {
  Sweep state(plan, watch.out);
  for (const Step& step : plan.steps) {
    if (watch.out.broken() || !state.wants(step)) continue;
    if (watch.interrupts.came()) {
      state.end_with({ExitCode::cannot_run, "ECANCELED", "stopped before it finished",
                      "repeat the run and let it finish"});
      continue;
    }
    Outcome outcome = outcome_of(follow(engine, step, watch));
    outcome.error =
        outcome.error ? wording(*outcome.error) : too_slow(outcome.run.result, thresholds);
    state.take(step, outcome);
  }
  state.finish();
}

}  // namespace krping
