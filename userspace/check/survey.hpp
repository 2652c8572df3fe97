// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The check of one device, from asking for its limits to its findings.
#pragma once

#include <chrono>

#include "check/findings.hpp"

namespace krping::check {

struct Wishes {
  std::vector<std::string> only;  // globs
  std::optional<std::uint64_t> seed;
  std::optional<std::chrono::milliseconds> explore;
  bool global_key = false;
  bool dangerous = false;
  Memory memory;
};

struct Survey {
  krp_host local{};
  krp_host peer{};
  Device device;
  std::vector<Result> results;
  std::vector<Finding> findings;
  std::vector<std::string> not_covered;
  std::optional<Error> unfinished;  // why cases that the device could run have no verdict
  double seconds = 0;

  std::string name() const { return static_cast<const char*>(local.device); }
};

bool matches(const std::vector<std::string>& globs, const std::string& name);

// A driver that took the trial's atomic has them, and so must take every valid one.
void insist_on_atomics(const Device& device, Judgement& judgement);

// Throws an Error if not even a connection can be tried.
Survey survey(Runner& runner, const Wishes& wishes);

}  // namespace krping::check
