// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reads netlink attributes. One that is missing or too short reads as zero or empty, so that a
// module of another release is understood as far as it can be.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace krping {

using Bytes = std::span<const std::byte>;

// A view: the bytes must outlive it.
class Attributes {
 public:
  explicit Attributes(Bytes stream);

  bool has(int type) const;
  Bytes payload(int type) const;
  std::uint32_t u32(int type) const;
  std::uint64_t u64(int type) const;
  std::string text(int type) const;
  Attributes nest(int type) const { return Attributes(payload(type)); }
  std::vector<Attributes> nests(int type) const;

 private:
  std::vector<std::pair<int, Bytes>> all_;
};

}  // namespace krping
