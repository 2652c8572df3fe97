// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/buffer.hpp"

#include <algorithm>
#include <bit>

#include "engine/user/connection.hpp"

namespace krping::user {
namespace {

// One request moves one piece at most, so none may be over the port's largest message.
std::uint8_t piece_shift(const Device& device) {
  const std::uint32_t most = device.port.max_msg_sz;
  if (most == 0) return KRP_PIECE_SHIFT_MAX;
  return static_cast<std::uint8_t>(std::clamp(static_cast<int>(std::bit_width(most)) - 1,
                                              KRP_PIECE_SHIFT_MIN, KRP_PIECE_SHIFT_MAX));
}

}  // namespace

Extent Arena::take(std::uint64_t size, ibv_pd* pd, const memory::Progress& progress) {
  size = memory::round_up(size, memory::page_size());
  if (blocks_.empty() || blocks_.back()->size() - used_ < size) {
    auto block = pool_.allocate(size, progress);
    block->claim(pd, progress);
    blocks_.push_back(std::move(block));
    used_ = 0;
  }
  return {blocks_.back().get(), std::exchange(used_, used_ + size)};
}

Buffer::Buffer(krp_link& owner, const Extent& extent, std::uint64_t len, unsigned int all_uses)
    : krp_buf{}, extent_(extent) {
  link = &owner;
  data = extent.block->data() + extent.offset;
  size = len;
  uses = all_uses;
  min_shift = piece_shift(Connection::of(link).device());
  pieces_.resize(krp_pieces(size, min_shift));
  keys.piece = pieces_.data();
  keys.shift = min_shift;

  const krp_spec& spec = *krp_spec_of(link->end);
  const bool is_copy = extent.block->address() != reinterpret_cast<uintptr_t>(extent.block->data());
  if (is_copy && (spec.flags & KRP_REQ_INLINE) != 0 &&
      (uses & (KRP_USE_SEND_SOURCE | KRP_USE_WRITE_SOURCE)) != 0) {
    throw Error(EOPNOTSUPP, "inline data is read by the CPU, which cannot address this memory",
                "drop inline, or use memory=heap");
  }
  mode_ = make_keys(is_payload() ? static_cast<krp_mode>(spec.mode) : KRP_MODE_MR, *this);
}

memory::Mr Buffer::register_region(std::uint64_t len, unsigned int access) const {
  memory::Region region =
      extent_.block->register_range(Connection::of(link).pd(), extent_.offset, len, access);
  if (is_payload()) {
    krp_count(link->end, KRP_CNT_REGS, 1);
    note_path(*link->end->result, region.path);
  }
  return std::move(region.mr);
}

void Buffer::set_keys(std::uint64_t len, const ibv_mr& region, std::uint8_t rights) {
  const std::uint64_t start = extent_.block->address() + extent_.offset;
  keys.len = len;
  keys.rights = rights;
  for (std::uint64_t i = 0; i < krp_pieces(len, keys.shift); i++) {
    pieces_[i] = {start + (i << keys.shift), region.lkey, region.rkey};
  }
}

}  // namespace krping::user
