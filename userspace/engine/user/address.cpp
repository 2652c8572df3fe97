// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/address.hpp"

#include <fmt/core.h>
#include <net/if.h>

#include <array>
#include <charconv>

namespace krping::user {
namespace {

unsigned int scope_index(const char* scope) {
  if (const unsigned int index = if_nametoindex(scope)) return index;
  const char* end = scope + strlen(scope);
  unsigned int index = 0;
  std::array<char, IF_NAMESIZE> name{};
  if (std::from_chars(scope, end, index).ptr == end && if_indextoname(index, name.data())) {
    return index;
  }
  throw Error(ENODEV, fmt::format("there is no interface '{}'", scope),
              "write one that 'ip link' lists after the %");
}

}  // namespace

SocketAddress::SocketAddress(const krp_addr& addr, std::uint64_t port) {
  krp_addr_to_socket(&addr, static_cast<std::uint16_t>(port), &storage_);
  if (addr.scope[0] != '\0') {
    reinterpret_cast<sockaddr_in6*>(&storage_)->sin6_scope_id = scope_index(addr.scope);
  }
}

std::string address_text(const krp_addr& addr) {
  std::array<char, KRP_ADDR_TEXT_MAX> buffer{};
  krp_text text = krp_text_on(buffer.data(), buffer.size());
  krp_addr_format(&text, &addr);
  return buffer.data();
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
