// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// From many verdicts to a few causes.
#pragma once

#include "check/runner.hpp"

namespace krping::check {

struct Finding {
  Verdict verdict = Verdict::fail;
  std::string cause;
  Result example;
  std::vector<std::string> cases;
};

// Failures first. Cases go together if they break the same rule, or if their requests have
// something in common that no request which worked has.
std::vector<Finding> group(const std::vector<Result>& results);

struct Answer {
  std::string subject;
  std::string answer;
  std::string why;  // if it is not plain
};

// The range in which each DMA key works.
std::vector<Answer> reach(const std::vector<Result>& results, const Device& device);

}  // namespace krping::check
