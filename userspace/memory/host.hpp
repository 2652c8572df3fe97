// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What this host and process say about memory.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace krping::memory {

enum class Backing {
  unmapped,
  inaccessible,  // reserved addresses, as a GPU's are
  device,        // VM_IO or VM_PFNMAP
  read_only,
  shared_file,
  ordinary,
};

struct Area {
  Backing backing = Backing::unmapped;
  std::string file;
};

// The mapping that holds `address`, in the format of /proc/self/smaps.
Area find_area(std::istream& smaps, std::uint64_t address);

// From a "Key: value" line, in bytes if the value is in kB.
std::optional<std::uint64_t> proc_number(const char* path, const std::string& key);

// The kernel's pool of huge pages, of the default size.
struct HugePages {
  std::uint64_t size = 0;  // 0 if it has none
  std::uint64_t total = 0;
  std::uint64_t spare = 0;  // free, and promised to nobody

  // The next step that makes `pages` spare.
  std::string how_to_reserve(std::uint64_t pages) const;
};

HugePages huge_pages();

bool takes_dmabuf(ibv_pd* pd);
// The loaded module that lets an RDMA driver pin a GPU's pages, or empty.
std::string peer_memory_module();

}  // namespace krping::memory
