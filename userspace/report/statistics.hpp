// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <optional>
#include <vector>

namespace krping::report {

struct Spread {
  double median = 0, min = 0, max = 0;
};

// None of none.
std::optional<Spread> spread_of(std::vector<double> values);

// Of at least one value, all above 0.
double geometric_mean(const std::vector<double>& values);

// The t that Student's distribution exceeds, on either side, with this chance.
double critical_t(double chance, double freedom);

struct Interval {
  double low = 0, high = 0;
};

// Where the true ratio of `after` to `before` lies, but for `chance`: Welch's t-test on
// logarithms, since the noise in times and rates is in proportion to them. It needs two of each.
std::optional<Interval> ratio_interval(const std::vector<double>& before,
                                       const std::vector<double>& after, double chance);

}  // namespace krping::report
