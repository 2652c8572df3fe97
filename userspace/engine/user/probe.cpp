// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Userspace verbs for a probe. Its regions are plain ranges, made and freed by a call.
#include <arpa/inet.h>

#include <array>

#include "engine/user/endpoint.hpp"

namespace krping::user {
namespace {

static_assert(sizeof(krp_probe_sge) == sizeof(ibv_sge) && KRP_PROBE_FENCE == IBV_SEND_FENCE &&
              KRP_PROBE_SIGNALED == IBV_SEND_SIGNALED && KRP_PROBE_INLINE == IBV_SEND_INLINE &&
              KRP_PROBE_SOLICITED == IBV_SEND_SOLICITED &&
              KRP_RIGHT_ATOMIC == IBV_ACCESS_REMOTE_ATOMIC);

constexpr std::size_t kBarrierBytes = 8;

// The data connection owns the queue pair, and is closed first.
struct Resources {
  std::unique_ptr<memory::Block> arena;
  memory::Pd pd;
  Cq cq;
  Srq srq;
  memory::Mr barrier;
  std::array<memory::Mr, KRP_PROBE_REGIONS> regions;
  ibv_qp* qp = nullptr;
};

Resources& res_of(const krp_probe* probe) { return *static_cast<Resources*>(probe->res); }
Connection& control_of(const krp_probe* probe) { return Connection::of(&probe->ep->ctrl); }

int last_errno() { return errno != 0 ? errno : EIO; }

void describe(krp_probe* probe) {
  const Device& device = control_of(probe).device();
  const ibv_device_attr& attr = device.attr;
  u64* limit = probe->limit;
  limit[KRP_LIMIT_CAN] = (device.is_iwarp() ? KRP_CAN_IWARP : 0) |
                         (attr.atomic_cap != IBV_ATOMIC_NONE ? KRP_CAN_ATOMIC : 0);
  limit[KRP_LIMIT_SEND_SGES] = attr.max_sge;
  limit[KRP_LIMIT_RECV_SGES] =
      (probe->setup.flags & KRP_SETUP_SRQ) != 0 ? attr.max_srq_sge : attr.max_sge;
  limit[KRP_LIMIT_READ_SGES] = attr.max_sge_rd;
  limit[KRP_LIMIT_WRS] = attr.max_qp_wr;
  limit[KRP_LIMIT_CQES] = attr.max_cqe;
  limit[KRP_LIMIT_SRQ_WRS] = attr.max_srq != 0 ? attr.max_srq_wr : 0;
  limit[KRP_LIMIT_MRS] = attr.max_mr;
  limit[KRP_LIMIT_READS] = attr.max_qp_init_rd_atom;
  limit[KRP_LIMIT_REGION] = attr.max_mr_size;
  limit[KRP_LIMIT_MESSAGE] = device.port.max_msg_sz != 0 ? device.port.max_msg_sz : 1U << 31;
}

Srq make_srq(const Resources& res, std::uint32_t depth, std::uint32_t sges) {
  ibv_srq_init_attr attr{.attr = {.max_wr = depth, .max_sge = sges}};
  return Srq(ibv_create_srq(res.pd.get(), &attr));
}

Cq make_cq(const krp_probe* probe, std::uint32_t entries) {
  return Cq(ibv_create_cq(control_of(probe).device().context, static_cast<int>(entries), nullptr,
                          nullptr, 0));
}

int create(krp_probe* probe) {
  return guarded(probe->ep, [probe] {
    const krp_probe_setup& setup = probe->setup;
    probe->res = new Resources;
    probe->must_spin = true;
    Resources& res = res_of(probe);
    res.pd.reset(ibv_alloc_pd(control_of(probe).device().context));
    if (!res.pd) throw call_failed("make a protection domain");
    res.cq = make_cq(probe, setup.depth + 2);
    if (!res.cq) throw call_failed("make a completion queue");
    if ((setup.flags & KRP_SETUP_SRQ) != 0) {
      res.srq = make_srq(res, setup.depth, setup.sges);
      if (!res.srq) throw call_failed("make a shared receive queue");
    }

    res.arena = Endpoint::of(probe->ep).pool().allocate(setup.memory + kBarrierBytes);
    memory::Block& arena = *res.arena;
    arena.claim(res.pd.get());
    memory::Region barrier =
        arena.register_range(res.pd.get(), setup.memory, kBarrierBytes, IBV_ACCESS_LOCAL_WRITE);
    note_path(*probe->ep->result, barrier.path);
    res.barrier = std::move(barrier.mr);
    probe->barrier = {arena.address() + setup.memory, kBarrierBytes, res.barrier->lkey};
    probe->memory = arena.data();
    arena.sync(0, setup.memory, /*for_cpu=*/true);
  });
}

void sync_arena(krp_probe* probe, bool for_cpu) {
  guarded(probe->ep, [=] { res_of(probe).arena->sync(0, probe->setup.memory, for_cpu); });
}

int create_qp(krp_probe* probe, u32 inline_bytes) {
  const krp_probe_setup& setup = probe->setup;
  const bool client = krp_is_client(probe->ep);
  Resources& res = res_of(probe);
  ibv_qp_init_attr attr{};
  attr.send_cq = attr.recv_cq = res.cq.get();
  attr.srq = res.srq.get();
  attr.cap = client ? ibv_qp_cap{setup.depth, 2, setup.sges, 1, inline_bytes}
                    : ibv_qp_cap{2, setup.depth, 1, setup.sges, 0};
  attr.qp_type = IBV_QPT_RC;
  attr.sq_sig_all = (setup.flags & KRP_SETUP_SIGNAL_ALL) != 0 ? 1 : 0;
  const int err = guarded(probe->ep, [&] {
    const memory::Reservation queues(krp_probe_queue_bytes(&setup));
    res.qp = Connection::of(&probe->ep->data_conn).try_create_qp(res.pd.get(), attr);
    return res.qp ? 0 : last_errno();
  });
  probe->limit[KRP_LIMIT_INLINE] = attr.cap.max_inline_data;
  return err;
}

int map(krp_probe* probe, u32 index, u32 access, krp_observation* seen) {
  krp_probe_region& region = probe->region[index];
  const krp_probe_layout& layout = region.layout;
  Resources& res = res_of(probe);
  const bool foreign = (layout.flags & KRP_LAYOUT_FOREIGN) != 0;
  memory::Mr& mr = res.regions.at(index);
  if (mr) return krp_probe_unsupported(probe, "maps a region anew only once it is freed");

  const u64 offset = layout.base + layout.at;
  const bool own_address = (layout.flags & KRP_LAYOUT_IOVA) != 0;
  region.addr = own_address ? krp_layout_iova(&layout) : res.arena->address() + offset;
  region.local_addr = region.addr;
  if ((region.addr - offset) % memory::page_size() != 0)
    return krp_probe_unsupported(probe, "has pages too large for a region at that address");
  seen->code = KRP_CALL_ALLOC;
  ibv_pd* pd = foreign ? control_of(probe).pd() : res.pd.get();
  const memory::Range range{offset, layout.len, region.addr};
  memory::Region made = res.arena->try_range(pd, range, access);
  const int code = made.attempt.code();
  if (code == ENOMEM)
    return guarded(probe->ep, [&] { throw res.arena->refusal(pd, range, made.attempt); });
  if (code == EOPNOTSUPP && own_address)
    return krp_probe_unsupported(probe, "cannot choose a region's address");
  if (!made.mr) return code != 0 ? code : EIO;
  mr = std::move(made.mr);
  region.lkey = mr->lkey;
  region.rkey = mr->rkey;
  seen->len = layout.len;
  return 0;
}

int release(krp_probe* probe, u32 index) {
  ibv_mr* mr = res_of(probe).regions.at(index).release();
  return mr ? errno_of(ibv_dereg_mr(mr)) : 0;
}

void to_verbs(const krp_probe_wr& from, ibv_send_wr& to) {
  to.opcode = verbs_opcode(from.opcode);
  to.send_flags = from.flags;
  if (from.opcode == KRP_WR_SEND_INV)
    to.invalidate_rkey = from.key;
  else
    to.imm_data = htonl(from.key);
  if (from.opcode == KRP_WR_FETCH_ADD || from.opcode == KRP_WR_CMP_SWAP)
    to.wr.atomic = {from.remote_addr, from.compare_add, from.swap, from.rkey};
  else
    to.wr.rdma = {from.remote_addr, from.rkey};
}

template <typename Wr>
int post(krp_probe* probe, const krp_probe_wr* from, u32 count, u32* posted, const auto& fill,
         const auto& verb) {
  return guarded(probe->ep, [&] {
    std::vector<Wr> chain(count);
    for (u32 i = 0; i < count; i++) {
      chain[i].wr_id = from[i].id;
      chain[i].next = i + 1 < count ? &chain[i + 1] : nullptr;
      chain[i].sg_list = reinterpret_cast<ibv_sge*>(from[i].sge);
      chain[i].num_sge = static_cast<int>(from[i].sges);
      fill(from[i], chain[i]);
    }
    Wr* bad = nullptr;
    const int err = errno_of(verb(chain.data(), &bad));
    if (err != 0) *posted = bad ? static_cast<u32>(bad - chain.data()) : 0;
    return err;
  });
}

int post_send(krp_probe* probe, const krp_probe_wr* wr, u32 count, u32* posted) {
  return post<ibv_send_wr>(probe, wr, count, posted, to_verbs, [probe](auto* chain, auto** bad) {
    return ibv_post_send(res_of(probe).qp, chain, bad);
  });
}

int post_recv(krp_probe* probe, const krp_probe_wr* wr, u32 count, u32* posted) {
  const Resources& res = res_of(probe);
  return post<ibv_recv_wr>(
      probe, wr, count, posted,
      [](const krp_probe_wr& /*from*/, ibv_recv_wr& to) { to.wr_id |= kReceive; },
      [&res](auto* chain, auto** bad) {
        return res.srq ? ibv_post_srq_recv(res.srq.get(), chain, bad)
                       : ibv_post_recv(res.qp, chain, bad);
      });
}

bool poll(krp_probe* probe, krp_probe_wc* done) {
  const Resources& res = res_of(probe);
  ibv_wc wc{};
  if (ibv_poll_cq(res.cq.get(), 1, &wc) != 1) return false;
  const bool immediate = (wc.wc_flags & IBV_WC_WITH_IMM) != 0;
  *done = {.id = static_cast<u32>(wc.wr_id),
           .is_recv = (wc.wr_id & kReceive) != 0,
           .status = static_cast<u8>(wc.status),
           .flags = static_cast<u16>((wc.opcode & KRP_WC_OPCODE) | (immediate ? KRP_WC_IMM : 0) |
                                     ((wc.wc_flags & IBV_WC_WITH_INV) != 0 ? KRP_WC_INV : 0) |
                                     (wc.qp_num != res.qp->qp_num ? KRP_WC_OTHER_QP : 0)),
           .len = wc.byte_len,
           .key = immediate ? ntohl(wc.imm_data) : wc.invalidated_rkey};
  return true;
}

int to_error(krp_probe* probe) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
  return errno_of(ibv_modify_qp(res_of(probe).qp, &attr, IBV_QP_STATE));
}

int make(krp_probe* probe, krp_make what, u32 count, u32 /*pages*/) {
  return guarded(probe->ep, [&] {
    const memory::Reservation queue(krp_probe_make_bytes(what, count));
    const Resources& res = res_of(probe);
    if (what == KRP_MAKE_CQ) return make_cq(probe, count) ? 0 : last_errno();
    if (what == KRP_MAKE_SRQ) return make_srq(res, count, 1) ? 0 : last_errno();
    ibv_qp_init_attr attr{};
    attr.send_cq = attr.recv_cq = res.cq.get();
    attr.cap = {count, count, 1, 1, 0};
    attr.qp_type = IBV_QPT_RC;
    return Qp(ibv_create_qp(res.pd.get(), &attr)) ? 0 : last_errno();
  });
}

}  // namespace

const krp_probe_ops kProbeOps{
    .describe = describe,
    .create = create,
    .create_qp = create_qp,
    .destroy = [](krp_probe* probe) { delete &res_of(probe); },
    .map = map,
    .renew = nullptr,
    .release = release,
    .post_send = post_send,
    .post_recv = post_recv,
    .poll = poll,
    .to_error = to_error,
    .make = make,
    .sync = sync_arena,
};

}  // namespace krping::user
