// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A check's outcome for people, scripts and CI, and against an earlier one.
#pragma once

#include "check/survey.hpp"
#include "output/output.hpp"

namespace krping::check {

// Fit for a patch's cover letter.
std::string summary(const Survey& survey, bool colour);
std::string case_table(const Survey& survey, bool colour);
std::string junit(const std::vector<Survey>& surveys);

// These add to what --json prints.
void record(Output& out, const std::vector<Survey>& surveys);
void record(Output& out, const Judgement& judgement);

struct Change {
  std::string device;
  std::string name;
  std::optional<Verdict> before;
  Verdict now = Verdict::pass;
};

struct Changes {
  std::vector<Change> worse;
  std::vector<Change> better;
};

// The verdicts of an earlier --json.
class Expectation {
 public:
  // Throws a usage error that names `source`.
  Expectation(const std::string& text, const std::string& source);

  Changes compare(const std::vector<Survey>& surveys) const;

 private:
  std::map<std::string, std::map<std::string, Verdict>> by_device_;
};

void record(Output& out, const Changes& changes);
std::string summary(const Changes& changes);

}  // namespace krping::check
