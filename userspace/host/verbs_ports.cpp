// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/verbs_ports.hpp"

#include "handle.hpp"

namespace krping {

std::vector<VerbsPort> verbs_ports() {
  std::vector<VerbsPort> ports;
  int count = 0;
  const Handle<ibv_device*, ibv_free_device_list> list(ibv_get_device_list(&count));
  for (int i = 0; list && i < count; i++) {
    const Handle<ibv_context, ibv_close_device> context(ibv_open_device(list.get()[i]));
    ibv_device_attr device{};
    if (!context || ibv_query_device(context.get(), &device) != 0) continue;
    for (std::uint32_t number = 1; number <= device.phys_port_cnt; number++) {
      ibv_port_attr port{};
      if (ibv_query_port(context.get(), number, &port) != 0) continue;
      ports.push_back({
          .device = ibv_get_device_name(context->device),
          .port = number,
          .mtu = mtu_bytes(port.active_mtu),
          .max_mr_size = device.max_mr_size,
          .max_mrs = static_cast<std::uint32_t>(device.max_mr),
          .page_sizes = device.page_size_cap,
          .windows = has_type2_windows(device),
      });
    }
  }
  return ports;
}

}  // namespace krping
