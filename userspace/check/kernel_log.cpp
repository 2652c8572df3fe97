// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/kernel_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace krping::check {

bool is_complaint(std::string_view line) {
  constexpr std::array kHeads{
      "WARNING:",    "BUG:",        "kernel BUG", "Oops",
      "UBSAN:",      "refcount_t:", "DMAR: [DMA", "general protection fault",
      "INFO: task ", "DMA-API:"};
  return line.find("IO_PAGE_FAULT") != std::string_view::npos ||
         line.find(": BUG:") != std::string_view::npos ||
         std::any_of(kHeads.begin(), kHeads.end(),
                     [line](const char* head) { return line.starts_with(head); });
}

KernelLog::KernelLog() : fd_(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (fd_) lseek(fd_.get(), 0, SEEK_END);
}

std::string KernelLog::take_complaint() {
  std::array<char, 8192> buffer{};
  std::string first;
  while (fd_) {
    const ssize_t len = read(fd_.get(), buffer.data(), buffer.size());
    // EPIPE: some records were overwritten, and the next read goes on after them.
    if (len < 0 && errno == EPIPE) continue;
    if (len <= 0) break;
    std::string_view line(buffer.data(), len);
    line.remove_prefix(line.find(';') + 1);
    line = line.substr(0, line.find('\n'));
    if (first.empty() && is_complaint(line)) first = line;
  }
  return first;
}

}  // namespace krping::check
