// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The port that a connection runs over.
#pragma once

#include "engine/user/base.hpp"

namespace krping::user {

struct Device {
  ibv_context* context = nullptr;
  std::uint8_t port_number = 0;
  ibv_device_attr attr{};
  ibv_port_attr port{};

  const char* name() const { return ibv_get_device_name(context->device); }
  bool is_iwarp() const { return context->device->transport_type == IBV_TRANSPORT_IWARP; }
  bool is_rxe() const;
  bool is_software() const;
};

// Of an id that is bound to one.
Device query_device(const rdma_cm_id& id);
void describe_host(const Device& device, krp_host& host);
// The GID and MTU that the connection manager chose for a connected queue pair.
void describe_path(const Device& device, ibv_qp* qp, krp_host& host);

}  // namespace krping::user
