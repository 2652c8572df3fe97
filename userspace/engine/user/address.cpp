// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/address.hpp"

#include <fmt/format.h>
#include "host/address.hpp"

namespace krping::user {

SocketAddress::SocketAddress(const krp_addr& addr, std::uint64_t port) {
  krp_addr_to_socket(&addr, static_cast<std::uint16_t>(port), &storage_);
  if (addr.scope[0] == '\0') return;
  const unsigned int index = scope_index(addr);
  if (index == 0) {
    throw Error(ENODEV, fmt::format("there is no interface '{}'", addr.scope),
                "write one that 'ip link' lists after the %");
  }
  reinterpret_cast<sockaddr_in6*>(&storage_)->sin6_scope_id = index;
}

krp_addr peer_of(const rdma_cm_id& id) {
  krp_addr peer{};
  krp_addr_from_socket(&peer, &id.route.addr.dst_storage);
  return peer;
}

void set_tos(rdma_cm_id* id, const krp_spec& spec) {
  if (spec.tos == KRP_UNSET) return;
  auto tos = static_cast<std::uint8_t>(spec.tos);
  if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)) != 0) {
    throw call_failed("set the type of service");
  }
}

}  // namespace krping::user
