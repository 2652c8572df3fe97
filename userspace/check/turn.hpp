// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Holds what one turn of a probe was seen to do against what it had to do.
#pragma once

#include "check/verbs.hpp"

namespace krping::check {

// Something that a turn got wrong, or that is worth a note.
struct Breach {
  Verdict verdict = Verdict::fail;
  std::string rule;
  std::string detail;
  std::size_t step = 0;
  Traits traits = 0;
  bool is_habit = false;  // a note that shows in many cases, and so gives way to any other
};

struct Turn {
  const Program& program;
  const Chain& chain;
  const std::vector<krp_observation>& seen;
  std::size_t last_step = 0;
  std::size_t idle_receives = 0;  // posted earlier, with no SEND for them
  std::uint64_t seed = 0;
  bool iwarp = false;
};

struct TurnResult {
  std::optional<Breach> breach;
  bool is_last = false;  // a request was refused, or nobody can tell what state the keys are in
};

TurnResult judge_turn(const Turn& turn);

}  // namespace krping::check
