// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One entry of a result's runs[].
#pragma once

#include <map>
#include <optional>

#include "report/saved.hpp"

namespace krping::report {

struct End {
  std::string engine, kernel, device, driver, firmware, iommu;
  std::string transport;  // with its RoCE version
  std::string mtu;
  std::string gid;
  std::string mode;
  bool emulated = false;  // of the mode
  std::uint64_t cpu_ns = 0;
};

// What describes a set-up, in words.
struct Trait {
  const char* name;
  std::string End::*value;
};

std::span<const Trait> end_traits();

struct Latency {
  double min = 0, p50 = 0, p99 = 0, p999 = 0, max = 0;  // in ns
  std::string of;                                       // "half a round trip"
};

// Samples by their bucket's least time in ns.
using Histogram = std::map<std::uint64_t, double>;

struct Problem {
  std::string code, message, next;
};

struct Record {
  std::string file;
  std::string options;
  std::string role, test, op, mode, peer_addr;
  std::uint64_t size = 0, pages = 0, repeat = 1;
  std::uint64_t messages = 0, bytes = 0, elapsed_ns = 0;
  bool over = false;
  std::optional<Problem> error;
  std::optional<Latency> latency;
  Histogram histogram;
  End local, peer;  // empty if unknown
  std::vector<std::pair<std::string, std::uint64_t>> device_counters;
};

End read_end(const Node& node);

// None for a command whose runs are only trials.
std::vector<Record> records_of(const Saved& result);
std::vector<Record> records_of(Results results);

}  // namespace krping::report
