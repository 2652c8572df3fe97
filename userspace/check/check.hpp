// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The check of a device: what the user asks for, what is found, and how it is reported.
#pragma once

#include <chrono>
#include <functional>
#include <map>

#include "base/output.hpp"
#include "bench/bench.hpp"
#include "check/runner.hpp"
#include "result/finding.hpp"
#include "result/saved.hpp"

namespace krping::check {

struct CheckOptions {
  std::vector<std::string> only;  // globs
  std::optional<std::uint64_t> seed;
  std::optional<std::chrono::milliseconds> explore;
  Device device;     // only what the flags give is set; the check learns the rest
  Wording in_flags;  // rewords advice about `memory` for the user
};

// Such as "NVMe-oF", "no", "keys/remap fails".
struct Answer {
  std::string subject;
  std::string answer;
  std::string why;
};

// How the cases of one feature went. A note counts as passed.
struct Coverage {
  std::string feature;
  std::size_t passed = 0;
  std::size_t failed = 0;
  std::size_t skipped = 0;
};

struct CheckResult {
  std::string version;  // of the tool
  krp_host local{};
  krp_host peer{};
  Device device;
  std::vector<Result> results;
  Findings findings;  // see group()
  std::vector<Answer> reach;
  std::vector<Answer> storage;
  std::string explored;  // how many random probes had each verdict, if any ran
  std::vector<std::string> not_covered;
  std::optional<Error> unfinished;       // why cases that the device could run have no verdict
  std::set<std::string> known_failures;  // the cases that --expect accepts
  double seconds = 0;

  std::string name() const { return static_cast<const char*>(local.device); }
  const Result& example_of(const Finding& finding) const {
    return *find_in(results, finding.id, &Result::name);
  }
};

// check.cpp

// Throws an Error if not even a connection can be tried.
CheckResult check_device(Runner& runner, const CheckOptions& wanted);
// For `krpingctl run`: runs one probe string, and throws an Error unless the model finds no fault.
void run_probe(Engine& engine, const PlannedRun& planned, const Watch& watch);
// Whether a glob matches the name of a case or of its group. An empty list matches every name.
bool matches(const std::vector<std::string>& globs, const std::string& name);
// Whether --only picks the case. A glob that matches no name is a word to find in names and
// descriptions.
bool is_chosen(const std::vector<std::string>& only, const Case& one);
// Turns a skip for a refused atomic into a failure if the driver accepted the trial atomic.
void require_all_atomics(const Device& device, Judgement& judgement);

// explore.cpp

// Runs random probes. Returns each new kind of failure, shrunk, and last a result for all the rest.
std::vector<Result> explore(Runner& runner, const Device& device, std::uint64_t seed,
                            std::chrono::milliseconds time);
// The same seed, number and limits give the same probe on every host.
std::string random_probe(const Device& device, std::uint64_t seed, std::uint64_t number);
// Returns the smallest form of a failed case that still breaks its rule, after at most `tries`
// runs.
Result shrink(Runner& runner, const Result& found, unsigned int tries);
// The same for a probe string whose fault showed at `step`. `shows` gets only strings that parse.
std::string shrink(const std::string& probe, std::size_t step,
                   const std::function<bool(const std::string&)>& shows, unsigned int tries);

// findings.cpp

// Groups cases that break the same rule, or whose requests share traits that no working request
// had. Failures come first, as errors, and notes are warnings. `subjects` are the cases, `id` names
// the simplest of them, and `detail` and `reproduce` are that example's.
Findings group(const std::vector<Result>& results);
// The addresses at which each DMA key works, and a READ into huge pages if only some do.
std::vector<Answer> reach(const std::vector<Result>& results, const Device& device);
// A row for every feature, even one without a result.
std::vector<Coverage> coverage(const std::vector<Result>& results);
// "yes", "no" or "unknown" for NVMe-oF and NFS/RDMA.
std::vector<Answer> storage(const std::vector<Result>& results);

// report.cpp

// The verdicts of an earlier --json, by device and case.
using Expectation = std::map<std::string, std::map<std::string, Verdict>>;

// Throws a usage error that names the place if `saved` is not the result of a check.
Expectation expectation_of(const Saved& saved);
// Reports the verdicts that changed, and returns an error if any got worse. Unless the user has
// `chosen` the device or `interrupted` the check, an expected device that is missing is worse too.
// Fills in each check's `known_failures`.
std::optional<Error> compare(const Expectation& expected, std::vector<CheckResult>& checks,
                             bool chosen, bool interrupted, Output& out);

// Text that suits a patch's cover letter.
std::string summary(const CheckResult& check, bool colour);
std::string case_table(const CheckResult& check, bool colour);
// A check that ends in an `error`, or is unfinished, gets one more failed case for that.
std::string junit(std::vector<CheckResult> checks, const std::optional<Error>& error);
// Adds one device to what --json prints. docs/guide/driver.md lists the keys.
void record(Output& out, const CheckResult& check);

}  // namespace krping::check
