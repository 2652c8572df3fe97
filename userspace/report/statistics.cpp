// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace krping::report {
namespace {

constexpr double kQuarterTurn = std::numbers::pi / 2;

double mean_log(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return sum / static_cast<double>(values.size());
}

// The square of the standard error of mean_log().
double error_squared(const std::vector<double>& values) {
  const double mean = mean_log(values), count = static_cast<double>(values.size());
  double sum = 0;
  for (const double value : values) sum += std::pow(std::log(value) - mean, 2);
  return sum / (count - 1) / count;
}

// With t = sqrt(freedom) / tan(a), Student's density becomes sin(a)^(freedom - 1), and its tail
// the finite range from 0 to `angle`. This is Simpson's rule on that.
double tail_area(double angle, double freedom) {
  constexpr int kSteps = 256;
  double sum = 0;
  for (int i = 0; i <= kSteps; i++) {
    const double weight = i == 0 || i == kSteps ? 1 : 2 + 2 * (i % 2);
    sum += weight * std::pow(std::sin(angle * i / kSteps), freedom - 1);
  }
  return sum * angle / kSteps / 3;
}

}  // namespace

std::optional<Spread> spread_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const std::size_t count = values.size();
  return Spread{(values[(count - 1) / 2] + values[count / 2]) / 2, values.front(), values.back()};
}

double geometric_mean(const std::vector<double>& values) { return std::exp(mean_log(values)); }

double critical_t(double chance, double freedom) {
  // Beyond this t hardly falls, and the density grows too narrow for the steps.
  freedom = std::clamp(freedom, 1.0, 1000.0);
  const double wanted = chance * tail_area(kQuarterTurn, freedom);
  double low = 0, high = kQuarterTurn;
  for (int i = 0; i < 36; i++) {
    const double middle = (low + high) / 2;
    (tail_area(middle, freedom) < wanted ? low : high) = middle;
  }
  return std::sqrt(freedom) / std::tan(high);
}

std::optional<Interval> ratio_interval(const std::vector<double>& before,
                                       const std::vector<double>& after, double chance) {
  if (before.size() < 2 || after.size() < 2) return std::nullopt;
  const double a = error_squared(before), b = error_squared(after);
  double margin = 0;
  if (a + b > 0) {
    const double share = a / (a + b);
    const double freedom = 1 / (share * share / static_cast<double>(before.size() - 1) +
                                (1 - share) * (1 - share) / static_cast<double>(after.size() - 1));
    margin = critical_t(chance, freedom) * std::sqrt(a + b);
  }
  const double shift = mean_log(after) - mean_log(before);
  return Interval{std::exp(shift - margin), std::exp(shift + margin)};
}

}  // namespace krping::report
