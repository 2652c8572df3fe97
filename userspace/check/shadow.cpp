// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Compares the bytes that a batch changed with the bytes that it had to change.
#include <algorithm>
#include <cstring>

#include "check/verbs.hpp"

namespace krping::check {
namespace {

std::uint32_t total(const Extents& extents) {
  std::uint32_t sum = 0;
  for (const Extent& extent : extents) sum += extent.len;
  return sum;
}

Extent extent_of(const krp_observation& change) {
  return {krp_probe_position(change.target != 0, change.at), change.len};
}

}  // namespace

bool overlap(const Extents& a, const Extents& b) {
  for (const Extent& x : a)
    for (const Extent& y : b)
      if (x.position < y.position + y.len && y.position < x.position + x.len) return true;
  return false;
}

std::optional<std::uint32_t> offset_in(const Extents& extents, std::uint32_t position) {
  std::uint32_t before = 0;
  for (const Extent& extent : extents) {
    if (position - extent.position < extent.len) return before + position - extent.position;
    before += extent.len;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> position_in(const Extents& extents, std::uint32_t offset) {
  for (const Extent& extent : extents) {
    if (offset < extent.len) return extent.position + offset;
    offset -= extent.len;
  }
  return std::nullopt;
}

// Calls visit(block, offset in it, length, bytes before).
template <typename Visit>
void Shadow::each(const Extents& extents, const Visit& visit) {
  std::uint32_t done = 0;
  for (auto [position, left] : extents) {
    while (left != 0) {
      const std::uint32_t within = position % kBlock;
      const std::uint32_t len = std::min(left, kBlock - within);
      const auto [entry, is_new] = blocks_.try_emplace(position - within);
      Block& block = entry->second;
      if (is_new) {
        krp_probe_fill(seed_, entry->first, block.wanted.data(), kBlock);
        block.found = block.wanted;
      }
      visit(block, within, len, done);
      position += len;
      done += len;
      left -= len;
    }
  }
}

Bytes Shadow::read(const Extents& from) {
  Bytes bytes(total(from));
  each(from, [&](Block& block, auto at, auto len, auto done) {
    std::memcpy(&bytes[done], &block.wanted[at], len);
  });
  return bytes;
}

Bytes Shadow::original(const Extents& from) const {
  Bytes bytes(total(from));
  std::uint8_t* next = bytes.data();
  for (const Extent& extent : from) {
    krp_probe_fill(seed_, extent.position, next, extent.len);
    next += extent.len;
  }
  return bytes;
}

void Shadow::write(const Extents& to, const Bytes& bytes) {
  each(to, [&](Block& block, auto at, auto len, auto done) {
    std::memcpy(&block.wanted[at], &bytes.at(done), len);
  });
}

void Shadow::leave_open(const Extents& extents) {
  each(extents, [](Block& block, auto at, auto len, auto /*done*/) {
    block.open.resize(kBlock);
    std::fill_n(block.open.begin() + at, len, true);
  });
}

bool Shadow::is_open(const Extents& extents) {
  bool any = false;
  each(extents, [&](Block& block, auto at, auto len, auto /*done*/) {
    for (std::uint32_t i = 0; i < len && !block.open.empty() && !any; i++) any = block.open[at + i];
  });
  return any;
}

void Shadow::observe(const krp_observation& change) {
  const Extents where{extent_of(change)};
  if (change.kind == KRP_SEEN_COPY) {
    each(where, [&](Block& block, auto at, auto len, auto done) {
      krp_probe_fill(seed_, static_cast<std::uint32_t>(change.value) + done, &block.found[at], len);
    });
    return;
  }
  Bytes bytes = read(where);
  if (change.len <= sizeof(change.value)) {
    for (std::size_t i = 0; i < bytes.size(); i++) bytes[i] = change.value >> (8 * i);
  } else if (krp_probe_digest(bytes.data(), change.len) != change.value && !is_open(where)) {
    // A digest cannot tell which of them are wrong.
    for (std::uint8_t& byte : bytes) byte = ~byte;
  }
  each(where, [&](Block& block, auto at, auto len, auto done) {
    std::memcpy(&block.found[at], &bytes[done], len);
  });
}

std::optional<Difference> Shadow::compare(const std::vector<krp_observation>& changes) {
  for (const krp_observation& change : changes) observe(change);
  Difference first;
  for (const auto& [start, block] : blocks_) {
    if (block.wanted == block.found) continue;
    for (std::uint32_t i = 0; i < kBlock; i++) {
      const bool wrong =
          block.wanted[i] != block.found[i] && (block.open.empty() || !block.open[i]);
      if (wrong && first.count++ == 0) first.position = start + i;
    }
  }
  if (first.count == 0) return std::nullopt;

  first.untouched = true;
  for (const krp_observation& change : changes) {
    const auto offset = offset_in({extent_of(change)}, first.position);
    if (!offset) continue;
    first.untouched = false;
    if (change.kind == KRP_SEEN_COPY) first.source = change.value + *offset;
  }
  return first;
}

}  // namespace krping::check
