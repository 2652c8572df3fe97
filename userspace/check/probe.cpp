// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/probe.hpp"

#include <algorithm>

namespace krping::check {

std::optional<Program> Program::parse(const std::string& text, std::string* why) {
  Program program;
  program.text_ = text;
  program.parsed_ = std::make_shared<krp_probe_program>();
  krp_failure failure{};
  if (krp_probe_parse(program.parsed_.get(), text.c_str(), &failure) == 0) return program;
  if (why) *why = static_cast<const char*>(failure.cause);
  return std::nullopt;
}

std::string Program::text_of(std::size_t step) const {
  return text_.substr(steps()[step].text_at, steps()[step].text_len);
}

bool Program::has_empty_sges() const {
  std::array<std::uint32_t, std::size_t{2} * KRP_PROBE_REGIONS> len{};
  for (const krp_probe_step& step : steps()) {
    if (krp_step_maps(&step)) len.at(step.region) = step.layout.len;
    if (!krp_step_transfers(&step)) continue;
    const auto series = krp_step_series(&step, false, len.at(step.region), len.at(step.remote));
    if (series.sges > 1 && series.len < series.sges) return true;
  }
  return false;
}

Observations observations_of(const krp_result& result) {
  return {result.probe.seen, std::min<std::size_t>(result.probe.count, KRP_OBSERVATIONS_MAX)};
}

Limits limits_in(Observations seen, bool target) {
  Limits limits;
  for (const krp_observation& one : seen) {
    if (one.kind == KRP_SEEN_LIMIT && (one.target != 0) == target && one.code < KRP_NUM_LIMITS)
      limits.value.at(one.code) = one.value;
  }
  return limits;
}

std::optional<std::vector<krp_observation>> Turns::next() {
  std::vector<krp_observation> turn;
  while (at_ < seen_.size()) {
    const krp_observation& one = seen_[at_++];
    if (one.kind == KRP_SEEN_TURN) return turn;
    if (one.kind == KRP_SEEN_AGAIN) {
      if (repeated_++ < one.count && one.len < at_)
        at_ -= one.len + 1;
      else
        repeated_ = 0;
    } else if (one.kind != KRP_SEEN_LIMIT) {
      turn.push_back(one);
    }
  }
  return std::nullopt;
}

}  // namespace krping::check
