// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/fd.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

namespace krping {

std::string Fd::read_all(std::size_t limit) const {
  std::string text;
  std::array<char, 4096> chunk{};
  while (text.size() < limit) {
    const std::size_t wanted = std::min(chunk.size(), limit - text.size());
    const ssize_t got = TEMP_FAILURE_RETRY(read(fd_, chunk.data(), wanted));
    if (got <= 0) break;
    text.append(chunk.data(), got);
  }
  return text;
}

}  // namespace krping
