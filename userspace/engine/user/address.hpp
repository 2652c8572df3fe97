// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include "engine/user/base.hpp"

namespace krping::user {

class SocketAddress {
 public:
  // Throws if the scope names no interface.
  SocketAddress(const krp_addr& addr, std::uint64_t port);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }

 private:
  sockaddr_storage storage_{};
};

krp_addr peer_of(const rdma_cm_id& id);
// Before the id resolves or listens.
void set_tos(rdma_cm_id* id, const krp_spec& spec);

}  // namespace krping::user
