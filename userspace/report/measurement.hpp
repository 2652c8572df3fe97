// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Runs that repeat one another, and the figures that they give.
#pragma once

#include "report/record.hpp"
#include "report/statistics.hpp"

namespace krping::report {

struct Metric {
  const char* key;   // in JSON and CSV
  const char* unit;  // as a column's title
  double scale;      // from the key's unit to that one
  bool more_is_better;
  std::optional<double> (*of)(const Record&);
};

extern const Metric kBandwidth, kRate, kCpuPerByte, kLeast, kP50, kP99, kP999, kMost;

struct Measurement {
  std::vector<Record> runs;  // never empty; those that give figures come first
  std::size_t measured = 0;  // how many do
  std::string settings;      // the options that change figures, but for size and modes
  std::string path;          // "loopback", "to 192.0.2.2" or "from 192.0.2.2"

  const Record& first() const { return runs.front(); }
  const Problem* problem() const;
  bool has(std::string_view setting) const;

  // In the unit of the metric's key.
  std::vector<double> values(const Metric& metric) const;
  // In the unit of its title.
  std::optional<Spread> shown(const Metric& metric) const;
};

using Measurements = std::vector<Measurement>;

// In the order of their first runs. Probes and listeners measure nothing, and are left out.
Measurements measurements_of(std::vector<Record> records);

// What tells measurements of one test apart, other than size, and what they all share.
struct Labels {
  std::vector<std::string> each;
  std::string shared;
};

Labels labels_of(const Measurements& all);

}  // namespace krping::report
