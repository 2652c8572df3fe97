// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/mapping.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>

namespace krping::memory {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, from Linux 5.14

void* map_exactly(const Place& place, int protection, int flags, int fd, std::uint64_t offset) {
  void* wanted = reinterpret_cast<void*>(place.address);
  void* start = mmap(wanted, place.size, protection, flags | (wanted ? MAP_FIXED_NOREPLACE : 0), fd,
                     static_cast<off_t>(offset));
  return start == MAP_FAILED ? nullptr : start;
}

}  // namespace

Mapping::~Mapping() { munmap(data_, size_); }

void Mapping::populate(const Progress& progress) const {
  const std::uint64_t page = page_size();
  for (std::uint64_t offset = 0; offset < size_; offset += page) {
    // Where touching a page would raise SIGBUS, this call returns EFAULT.
    if (offset % kMiB == 0 &&
        madvise(static_cast<std::uint8_t*>(data_) + offset, std::min(kMiB, size_ - offset),
                kPopulateWrite) != 0 &&
        errno == EFAULT) {
      throw Error(ENOSPC, "the kernel refuses this process the pages of a buffer",
                  "raise the hugetlb limit of its cgroup, or use a smaller size= or txdepth=");
    }
    static_cast<volatile std::uint8_t*>(data_)[offset] = 0;
    if (progress && (offset + page) % kMiB == 0) progress();
  }
}

void check_address(const Place& place) {
  if (place.address == 0) return;
  void* start = map_exactly(place, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start) {
    munmap(start, place.size);
    return;
  }
  const char* why = errno == EEXIST  ? "this process has something else there"
                    : errno == EPERM ? "that is below vm.mmap_min_addr"
                                     : "that is outside this process's address space";
  throw Error(
      EADDRNOTAVAIL,
      fmt::format("cannot map {} at {:#x}: {}", format_size(place.size), place.address, why),
      "choose another map_at=, such as 0x75e00000");
}

void* map(const Place& place, int flags, int fd, std::uint64_t offset) {
  check_address(place);
  return map_exactly(place, PROT_READ | PROT_WRITE, flags, fd, offset);
}

std::unique_ptr<Mapping> map_anonymous(const Place& place, std::uint64_t alignment) {
  const std::uint64_t slack = place.address != 0 ? 0 : alignment - page_size();
  auto* start = static_cast<std::uint8_t*>(
      map({place.size + slack, 0, place.address}, MAP_PRIVATE | MAP_ANONYMOUS));
  if (!start) {
    const int code = errno;
    throw Error(ENOMEM, fmt::format("cannot map {}: {}", format_size(place.size), errno_text(code)),
                kNextMemory);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const std::uint64_t before = round_up(address, alignment) - address;
  if (before != 0) munmap(start, before);
  if (before != slack) munmap(start + before + place.size, slack - before);
  return std::make_unique<Mapping>(start + before, place.size);
}

}  // namespace krping::memory
