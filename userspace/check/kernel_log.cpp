// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/kernel_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace krping::check {

bool is_complaint(std::string_view line) {
  constexpr std::array kHeads{"WARNING:",
                              "BUG:",
                              "kernel BUG",
                              "Oops",
                              "UBSAN:",
                              "refcount_t:",
                              "general protection fault",
                              "INFO: task ",
                              "DMA-API:",
                              "Unable to handle kernel",
                              "Internal error:",
                              "SError Interrupt"};
  // These follow a device's name. Most are the faults of Intel's, AMD's and Arm's IOMMUs.
  constexpr std::array kParts{": BUG:",
                              "DMAR: [DMA",
                              "IO_PAGE_FAULT",
                              "Unhandled context fault",
                              "Unexpected global fault",
                              "Blocked unknown Stream ID"};
  const auto has = [line](const char* part) { return line.find(part) != std::string_view::npos; };
  return std::ranges::any_of(kHeads, [line](const char* head) { return line.starts_with(head); }) ||
         std::ranges::any_of(kParts, has) || (has("smmu") && has(": event 0x"));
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
