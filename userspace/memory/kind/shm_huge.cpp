// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reserved huge pages, as a System V segment: how databases get them.
#include <fmt/format.h>
#include <sys/shm.h>

#include "memory/huge.hpp"
#include "memory/mapping.hpp"

namespace krping::memory {
namespace {

class ShmHuge : public HugeSource {
  int make_segment(std::uint64_t size) const {
    const int id = shmget(IPC_PRIVATE, size, SHM_HUGETLB | IPC_CREAT | 0600);
    if (id >= 0) return id;
    const int code = errno;
    if (code == ENOMEM) throw too_few(size);
    if (code == EPERM) {
      throw Error(EPERM, "this user may not use SHM_HUGETLB",
                  fmt::format("run 'sysctl -w vm.hugetlb_shm_group={}' as root, or use "
                              "memory=hugetlb",
                              getegid()));
    }
    throw Error(
        ENOSPC,
        fmt::format("cannot make a shared segment of {}: {}", format_size(size), errno_text(code)),
        "raise kernel.shmmax, kernel.shmall or kernel.shmmni; 'ipcs -lm' shows them");
  }

  std::unique_ptr<Block> allocate(const Place& place, const Progress& progress) override {
    check_address(place);
    const int id = make_segment(place.size);
    void* start = shmat(id, reinterpret_cast<void*>(place.address), 0);
    const int code = errno;
    // It now goes with its mapping, however this process ends.
    shmctl(id, IPC_RMID, nullptr);
    if (reinterpret_cast<std::intptr_t>(start) == -1) {
      throw Error(EADDRNOTAVAIL, "cannot attach a shared segment: " + errno_text(code),
                  "choose another map_at=, or raise 'ulimit -v'");
    }
    auto mapping = std::make_unique<Mapping>(start, place.size);
    mapping->populate(progress);
    return mapping;
  }
};

}  // namespace

std::unique_ptr<Source> open_shm_huge(const std::string& /*argument*/) {
  return std::make_unique<ShmHuge>();
}

}  // namespace krping::memory
