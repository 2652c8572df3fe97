// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/promise.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "memory/host.hpp"
#include "memory/memory.hpp"

namespace krping::memory {
namespace {

// Thousands of small buffers should not each read /proc.
constexpr std::uint64_t kLookEvery = 1 << 20;

std::mutex promise_mutex;  // guards these two
std::uint64_t promised_bytes;
std::uint64_t bytes_since_look;

// Without /proc there is no telling, and so no refusing.
std::uint64_t room_to_spare() {
  const auto available = proc_number("/proc/meminfo", "MemAvailable");
  const auto ram = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  return available ? krp_room_to_spare(*available, ram) : ram;
}

}  // namespace

Promise::Promise(std::uint64_t bytes) : bytes_(bytes) {
  const std::lock_guard held(promise_mutex);
  if (bytes_since_look + bytes < kLookEvery) {
    bytes_since_look += bytes;
  } else {
    std::uint64_t room = room_to_spare();
    room -= std::min(room, promised_bytes);
    if (bytes > room) {
      throw Error(ENOMEM,
                  fmt::format("{} KiB more would pass the {} KiB that this host can spare",
                              bytes >> 10, room >> 10),
                  kNextMemory);
    }
    bytes_since_look = 0;
  }
  promised_bytes += bytes;
}

Promise::~Promise() {
  const std::lock_guard held(promise_mutex);
  promised_bytes -= bytes_;
}

}  // namespace krping::memory
