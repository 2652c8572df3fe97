// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the kinds that draw on reserved huge pages share.
#pragma once

#include "memory/source.hpp"

namespace krping::memory {

class HugeSource : public Source {
 public:
  HugeSource();
  std::uint64_t granule() const override { return page_; }

 protected:
  // ENOSPC, with the command that reserves enough for `size` more bytes.
  Error too_few(std::uint64_t size) const;

 private:
  std::uint64_t page_;
};

}  // namespace krping::memory
