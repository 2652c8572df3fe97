// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// READs into a process's huge pages, at addresses where 32-bit arithmetic goes wrong.
#include "check/cases/list.hpp"
#include "memory/memory.hpp"

namespace krping::check {
namespace {

constexpr std::array<std::uint64_t, 2> kReadSizes{16 << 20, 128 << 20};

void add_large_read(List& list, std::uint64_t size, const char* where, std::uint64_t address) {
  const std::string& chosen = list.device.memory.kind;
  const Memory memory{chosen.empty() ? "hugetlb" : chosen, address};
  // A single READ shows no progress until it is over, and a software device takes its time.
  list.cases.push_back(
      {.name = fmt::format("memory/{}/{}", format_size(size), where),
       .options = fmt::format("{}bw,op=read,size={},txdepth=1,count=1,validate,timeout=60",
                              memory.options(), format_size(size)),
       .why_not = lacks_huge_pages(list.device, memory.kind, size),
       .in_userspace = true});
}

}  // namespace

std::string lacks_huge_pages(const Device& device, const std::string& kind, std::uint64_t bytes) {
  if (!memory::uses_huge_pages(kind)) return "";
  const memory::HugePages& pages = device.huge_pages;
  if (pages.size == 0) return "this kernel has no hugetlb pages; try --memory thp";
  const auto needed = [&](std::uint64_t size) {
    return (device.loopback ? 2 : 1) * memory::round_up(size, pages.size) / pages.size;
  };
  // The same advice for every case, so that following it once is enough.
  return unless(pages.spare >= needed(bytes),
                "too few huge pages are free; " + pages.how_to_reserve(needed(kReadSizes.back())));
}

void add_large_reads(List& list) {
  for (const std::uint64_t size : kReadSizes) {
    add_large_read(list, size, "any-address", list.device.memory.map_at);
    add_large_read(list, size, "0x75e00000", 0x75e00000);
    add_large_read(list, size, "0xfc800000", 0xfc800000);
    add_large_read(list, size, "across-2^32", (1ULL << 32) - size / 2);
  }
}

}  // namespace krping::check
