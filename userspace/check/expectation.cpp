// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/expectation.hpp"

#include "output/text.hpp"

namespace krping::check {

Expectation::Expectation(const report::Saved& saved) {
  for (const report::Node& one : saved["cases"].items()) {
    const auto verdict = verdict_named(one["verdict"].text());
    if (!verdict) throw one["verdict"].damaged("it is not pass, fail, skip or note");
    by_device_[one["device"].text_or()][one["name"].text()] = *verdict;
  }
  if (by_device_.empty())
    throw usage_error(in_quotes(saved.name()) + " holds no cases of a check",
                      "make it with: krpingctl check --json > FILE");
}

Changes Expectation::compare(const std::vector<Survey>& surveys) const {
  Changes changes;
  for (const Survey& survey : surveys) {
    // One device's verdicts serve for another, as names change between hosts.
    auto known = by_device_.find(survey.name());
    if (by_device_.size() == 1) known = by_device_.begin();
    for (const Result& result : survey.results) {
      Change change{survey.name(), result.name, std::nullopt, result.judgement.verdict};
      if (known != by_device_.end() && known->second.contains(result.name))
        change.before = known->second.at(result.name);
      const Verdict before = change.before.value_or(Verdict::skip);
      if (change.now > before)
        changes.worse.push_back(change);
      else if (change.before && change.now < before && change.now != Verdict::skip)
        changes.better.push_back(change);
    }
  }
  return changes;
}

}  // namespace krping::check
