// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/kernel/decode.hpp"

#include <algorithm>
#include <cstring>

#include "uapi/krping_netlink.h"
#include "uapi/krping_wire.h"

namespace krping {
namespace {

// Values index tables, so one from a newer module reads as the first.
u8 below(std::uint32_t value, std::uint32_t limit) { return value < limit ? value : 0; }

krp_side decode_side(const Attributes& nest) {
  krp_side side{};
  side.mode = below(nest.u32(KRP_SIDE_A_MODE), KRP_NUM_MODES);
  const Attributes counters = nest.nest(KRP_SIDE_A_COUNTERS);
  for (int i = 0; i < KRP_NUM_COUNTERS; i++)
    side.counter[i] = counters.u64(KRP_COUNTER_A_FIRST + i);
  copy_text(side.host.engine, nest.text(KRP_SIDE_A_ENGINE));
  copy_text(side.host.kernel, nest.text(KRP_SIDE_A_KERNEL));
  copy_text(side.host.device, nest.text(KRP_SIDE_A_DEVICE));
  copy_text(side.host.driver, nest.text(KRP_SIDE_A_DRIVER));
  copy_text(side.host.firmware, nest.text(KRP_SIDE_A_FIRMWARE));
  copy_text(side.host.transport, nest.text(KRP_SIDE_A_TRANSPORT));
  copy_text(side.host.gid, nest.text(KRP_SIDE_A_GID));
  copy_text(side.host.iommu, nest.text(KRP_SIDE_A_IOMMU));
  side.host.roce_version = nest.u32(KRP_SIDE_A_ROCE_VERSION);
  side.host.mtu = nest.u32(KRP_SIDE_A_MTU);
  return side;
}

void decode_histogram(krp_histogram& histogram, const Attributes& nest) {
  histogram.min = nest.u64(KRP_HIST_A_MIN);
  histogram.max = nest.u64(KRP_HIST_A_MAX);
  histogram.sum = nest.u64(KRP_HIST_A_SUM);
  Bytes buckets = nest.payload(KRP_HIST_A_BUCKETS);
  for (std::size_t i = nest.u32(KRP_HIST_A_FIRST);
       i < KRP_HIST_BUCKETS && buckets.size() >= sizeof(u64); i++) {
    std::memcpy(&histogram.bucket[i], buckets.data(), sizeof(u64));
    histogram.count += histogram.bucket[i];
    buckets = buckets.subspan(sizeof(u64));
  }
}

void decode_probe(krp_probe_log& log, const Attributes& message) {
  const Bytes seen = message.payload(KRP_A_OBSERVATIONS);
  log.count = std::min<std::size_t>(seen.size() / sizeof(krp_observation), KRP_OBSERVATIONS_MAX);
  log.full = message.has(KRP_A_TRUNCATED);
  if (log.count != 0) std::memcpy(log.seen, seen.data(), log.count * sizeof(krp_observation));
}

// The string says what was asked for, and the attributes what was agreed on.
krp_spec decode_spec(const std::string& options, const Attributes& message) {
  krp_spec spec{};
  krp_failure ignored{};
  krp_options_parse(&spec, options.data(), options.size(), KRP_ENGINE_KERNEL, &ignored);
  if (message.has(KRP_A_ROLE)) spec.role = below(message.u32(KRP_A_ROLE), KRP_ROLE_LOOPBACK + 1);
  if (message.has(KRP_A_TEST)) spec.test = below(message.u32(KRP_A_TEST), KRP_NUM_TESTS);
  if (message.has(KRP_A_OP)) spec.op = below(message.u32(KRP_A_OP), KRP_NUM_OPS);
  if (message.has(KRP_A_SIZE)) spec.size = message.u64(KRP_A_SIZE);
  spec.flags |= message.u32(KRP_A_FLAGS) & KRP_REQ_ALL;
  return spec;
}

}  // namespace

krp_failure decode_failure(const Attributes& nest) {
  constexpr std::uint32_t kErrnoLimit = 4096;
  krp_failure failure{};
  const std::uint32_t err = nest.u32(KRP_FAILURE_A_ERRNO);
  failure.err = err > 0 && err < kErrnoLimit ? -static_cast<int>(err) : -EIO;
  failure.certainty = KRP_CERTAIN_CAUSE;
  failure.end = below(nest.u32(KRP_FAILURE_A_END), KRP_ROLE_LOOPBACK + 1);
  if (nest.has(KRP_FAILURE_A_EVENT)) failure.event = nest.u32(KRP_FAILURE_A_EVENT) + 1;
  failure.status = nest.u32(KRP_FAILURE_A_STATUS);
  failure.vendor_err = nest.u32(KRP_FAILURE_A_VENDOR_ERR);
  failure.request = {
      .addr = nest.u64(KRP_FAILURE_A_ADDR),
      .remote_addr = nest.u64(KRP_FAILURE_A_REMOTE_ADDR),
      .len = nest.u32(KRP_FAILURE_A_LEN),
      .lkey = nest.u32(KRP_FAILURE_A_LKEY),
      .rkey = nest.u32(KRP_FAILURE_A_RKEY),
      .opcode = below(nest.u32(KRP_FAILURE_A_OPCODE), KRP_NUM_OPCODES),
      .rights = static_cast<u8>(nest.u32(KRP_FAILURE_A_RIGHTS)),
      .remote_rights = static_cast<u8>(nest.u32(KRP_FAILURE_A_REMOTE_RIGHTS)),
      .withheld = static_cast<u8>((nest.has(KRP_FAILURE_A_ADDR) ? 0 : KRP_WITHHELD_ADDR) |
                                  (nest.has(KRP_FAILURE_A_LKEY) ? 0 : KRP_WITHHELD_LKEY)),
  };
  copy_text(failure.step, nest.text(KRP_FAILURE_A_STEP));
  copy_text(failure.cause, nest.text(KRP_FAILURE_A_CAUSE));
  copy_text(failure.next, nest.text(KRP_FAILURE_A_NEXT));
  return failure;
}

Run decode_run(const Attributes& message) {
  Run run;
  run.id = message.u32(KRP_A_ID);
  run.parent = message.u32(KRP_A_PARENT);
  run.options = message.text(KRP_A_OPTIONS);

  krp_result& result = run.result;
  result.state = message.u32(KRP_A_STATE);
  result.rping = message.has(KRP_A_RPING);
  result.stopped = message.has(KRP_A_STOPPED);
  result.spec = decode_spec(run.options, message);
  if (krp_addr_parse(&result.peer_addr, message.text(KRP_A_PEER_ADDR).c_str()) != 0)
    result.peer_addr = {};
  result.local = decode_side(message.nest(KRP_A_LOCAL));
  result.peer = decode_side(message.nest(KRP_A_PEER));
  decode_histogram(result.latency, message.nest(KRP_A_HISTOGRAM));
  decode_probe(result.probe, message);
  if (message.has(KRP_A_FAILURE)) result.failure = decode_failure(message.nest(KRP_A_FAILURE));
  return run;
}

KernelPort decode_port(const Attributes& nest) {
  KernelPort port{
      .device = nest.text(KRP_DEV_A_NAME),
      .port = nest.u32(KRP_DEV_A_PORT),
      .max_reg_pages = nest.u32(KRP_DEV_A_MAX_REG_PAGES),
      .max_mr_size = nest.u64(KRP_DEV_A_MAX_MR_SIZE),
      .page_sizes = nest.u64(KRP_DEV_A_PAGE_SIZES),
      .region_size = nest.u64(KRP_DEV_A_REGION_SIZE),
      .real_dma = nest.has(KRP_DEV_A_REAL_DMA),
      .read_inv = nest.has(KRP_DEV_A_READ_INV),
  };
  for (const Attributes& mode : nest.nests(KRP_DEV_A_MODE))
    if (const u8 id = below(mode.u32(KRP_MODE_A_ID), KRP_NUM_MODES))
      port.why_not[static_cast<krp_mode>(id)] = mode.text(KRP_MODE_A_WHY_NOT);
  return port;
}

}  // namespace krping
