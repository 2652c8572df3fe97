// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Both ends' memory during one turn: what it should hold, and what it was seen to hold.
#pragma once

#include <map>

#include "check/probe.hpp"

namespace krping::check {

// Bytes of either end, by their positions in the pattern.
struct Extent {
  std::uint32_t position = 0;
  std::uint32_t len = 0;
};

using Extents = std::vector<Extent>;
using Bytes = std::vector<std::uint8_t>;

bool overlap(const Extents& a, const Extents& b);
// How far into `extents` the byte at `position` is.
std::optional<std::uint32_t> offset_in(const Extents& extents, std::uint32_t position);

struct Difference {
  std::uint32_t position = 0;  // of the first wrong byte
  std::uint64_t count = 0;
  bool untouched = false;               // it is as it was before the turn
  std::optional<std::uint32_t> source;  // else where it is a copy from, if anywhere
};

class Shadow {
 public:
  explicit Shadow(std::uint64_t seed) : seed_(seed) {}

  // What should happen, in order.
  Bytes read(const Extents& from);
  Bytes original(const Extents& from) const;
  void write(const Extents& to, const Bytes& bytes);
  // Anything may be there in the end.
  void leave_open(const Extents& extents);
  bool is_open(const Extents& extents);

  // Then what did happen. `changes` are COPY and BYTES observations within the memory.
  std::optional<Difference> compare(const std::vector<krp_observation>& changes);

 private:
  static constexpr std::uint32_t kBlock = 4096;
  struct Block {
    std::array<std::uint8_t, kBlock> wanted, found;
    std::vector<bool> open;  // empty if none is
  };

  template <typename Visit>
  void each(const Extents& extents, const Visit& visit);
  void observe(const krp_observation& change);

  std::uint64_t seed_;
  std::map<std::uint32_t, Block> blocks_;  // only those that something touched
};

}  // namespace krping::check
