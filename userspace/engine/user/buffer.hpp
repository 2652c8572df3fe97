// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <vector>

#include "engine/user/mode.hpp"
#include "memory/memory.hpp"

namespace krping::user {

struct Extent {
  memory::Block* block;
  std::uint64_t offset;
};

// A connection's blocks. Small buffers share one, or each slot would take a huge page.
class Arena {
 public:
  explicit Arena(memory::Pool& pool) : pool_(pool) {}
  // Zeroed, and on a page boundary.
  Extent take(std::uint64_t size, ibv_pd* pd, const memory::Progress& progress);

 private:
  memory::Pool& pool_;
  std::vector<std::unique_ptr<memory::Block>> blocks_;
  std::uint64_t used_ = 0;  // of the last block
};

class Buffer : public krp_buf {
 public:
  Buffer(krp_link& owner, const Extent& extent, std::uint64_t len, unsigned int all_uses);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  static Buffer& of(krp_buf* buf) { return *static_cast<Buffer*>(buf); }

  Keys& mode() const { return *mode_; }
  void to_cpu(std::uint64_t offset, std::uint64_t len) const {
    extent_.block->to_cpu(extent_.offset + offset, len);
  }
  void to_device(std::uint64_t offset, std::uint64_t len) const {
    extent_.block->to_device(extent_.offset + offset, len);
  }

  // For modes.
  std::uint8_t rights_for(unsigned int some_uses) const {
    return krp_rights_for(some_uses, link->caps.iwarp);
  }
  memory::Mr register_region(std::uint64_t len, unsigned int access) const;
  void set_keys(std::uint64_t len, const ibv_mr& region, std::uint8_t rights);

 private:
  bool is_payload() const { return (uses & KRP_USE_CONTROL) == 0; }

  Extent extent_;
  std::vector<krp_piece> pieces_;
  std::unique_ptr<Keys> mode_;
};

}  // namespace krping::user
