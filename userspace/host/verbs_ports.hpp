// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What libibverbs tells about the ports that this user can open.
#pragma once

#include <infiniband/verbs.h>
#include <cstdint>
#include <string>
#include <vector>

namespace krping {

constexpr std::uint32_t kVendorRxe = 0xffffff;
constexpr std::uint32_t kVendorSiw = 0x626d74;

struct VerbsPort {
  std::string device;
  std::uint32_t port = 0;
  std::uint32_t mtu = 0;
  std::uint64_t max_mr_size = 0;
  std::uint64_t max_mrs = 0;
  std::uint64_t page_sizes = 0;  // a mask
  bool windows = false;          // of type 2, which mem_mode=mw binds
};

std::vector<VerbsPort> verbs_ports();

inline std::uint32_t mtu_bytes(ibv_mtu mtu) { return mtu < IBV_MTU_256 ? 0 : 128U << mtu; }

inline bool has_type2_windows(const ibv_device_attr& device) {
  return (device.device_cap_flags &
          (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0;
}

}  // namespace krping
