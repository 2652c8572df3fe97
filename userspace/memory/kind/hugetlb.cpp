// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reserved huge pages, by mmap() with MAP_HUGETLB.
#include <sys/mman.h>

#include "memory/huge.hpp"
#include "memory/mapping.hpp"

namespace krping::memory {
namespace {

class Hugetlb : public HugeSource {
  std::unique_ptr<Block> allocate(const Place& place, const Progress& progress) override {
    void* start = map(place, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB);
    if (!start) throw too_few(place.size);
    auto mapping = std::make_unique<Mapping>(start, place.size);
    mapping->populate(progress);
    return mapping;
  }
};

}  // namespace

std::unique_ptr<Source> open_hugetlb(const std::string& /*argument*/) {
  return std::make_unique<Hugetlb>();
}

}  // namespace krping::memory
