// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A connection, from its set-up to its teardown.
#include "engine/user/connection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/user/endpoint.hpp"

namespace krping::user {
namespace {

memory::Pool& message_pool() {
  static memory::Pool pool({});
  return pool;
}

krp_cm_stage unresolved(int code) {
  return code == ETIMEDOUT || code == EHOSTUNREACH ? KRP_CM_NO_ROUTE : KRP_CM_NO_DEVICE;
}

// A client that leaves before it is accepted raises no CM event, but rdma_init_qp_attr() then
// fails.
bool is_withdrawn(rdma_cm_id* id) {
  const int before = errno;
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_INIT;
  int mask = 0;
  const bool withdrawn = rdma_init_qp_attr(id, &attr, &mask) != 0 && errno == EINVAL;
  errno = before;
  return withdrawn;
}

// mlx5's scatter-to-CQE: a receive of up to 64 bytes arrives in its completion, and the provider
// copies it to the SGE's address with the CPU. That crashes unless the address is a pointer, which
// it is not in GPU memory or in a region with an iova of its own.
//
// The provider reads this variable each time it makes a queue pair. setenv() is not safe among
// threads, so the variable is our own string, put into the environment before main(), and only its
// last character changes.
class ScatterToCqe {
 public:
  ScatterToCqe() noexcept {
    const char* given = std::getenv("MLX5_SCATTER_TO_CQE");
    if (!given || std::strcmp(given, "0") != 0) putenv(text_.data());
  }

  // Make the queue pair while holding the lock that this returns. Only ordinary memory may use the
  // feature: any other kind, and any probe, is there to test the device's own access.
  std::unique_lock<std::mutex> set_for(const krp_spec& spec) {
    std::unique_lock held(mutex_);
    const bool ordinary = spec.memory[0] == '\0' || strcasecmp(spec.memory, "heap") == 0;
    text_[text_.size() - 2] = ordinary && spec.test != KRP_TEST_PROBE ? '1' : '0';
    return held;
  }

 private:
  std::array<char, 22> text_{"MLX5_SCATTER_TO_CQE=1"};
  std::mutex mutex_;
};

ScatterToCqe scatter_to_cqe;

}  // namespace

Connection::Connection(Endpoint& ep, int address_ms)
    : ep_(ep), messages_(message_pool()), payload_(ep.pool()) {
  const krp_spec& spec = ep.spec();
  sockaddr_storage source = socket_address(spec.src_addr, 0);
  sockaddr_storage target = socket_address(spec.addr, spec.port);
  const auto held = ep.event_loop().lock();
  id_ = ep.event_loop().make_id(*this);
  set_tos(id_.get(), spec);
  if (rdma_resolve_addr(id_.get(), spec.src_addr.family != 0 ? as_sockaddr(source) : nullptr,
                        as_sockaddr(target), address_ms) != 0) {
    set_stage(unresolved(errno), -errno);
  }
}

Connection::Connection(Endpoint& ep, CmEvent& request)
    : ep_(ep),
      peer_reads_in_(request.reads_in),
      peer_reads_out_(request.reads_out),
      id_(std::move(request.request)),
      messages_(message_pool()),
      payload_(ep.pool()) {
  id_->context = static_cast<Handler*>(this);
}

Connection::Connection(Endpoint& ep) : ep_(ep), messages_(message_pool()), payload_(ep.pool()) {}

Connection::~Connection() {
  if (conn_ && conn_->up) {
    // The queue pair must stop before its buffers go.
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    if (id_)
      rdma_disconnect(id_.get());
    else
      ibv_modify_qp(qp_.get(), &attr, IBV_QP_STATE);
  }
  const auto held = ep_.event_loop().lock();
  device_watch_.reset();
  if (!id_) return;
  // librdmacm changes the queue pair's state as it delivers events, and must now leave it alone.
  id_->context = nullptr;
  id_->qp = nullptr;
}

void Connection::attach(krp_conn& conn) {
  conn_ = &conn;
  conn.rdma = this;
}

void Connection::set_stage(krp_cm_stage stage, int detail) {
  const std::lock_guard held(state_mutex_);
  if (state_.stage > KRP_CM_UP && stage != KRP_CM_REMOVED) return;
  state_.stage = stage;
  state_.detail = detail;
  announce();
}

void Connection::on_cm_event(CmEvent& event) {
  if (event.hello.kind != KRP_HELLO_NONE) {
    const std::lock_guard held(state_mutex_);
    state_.hello = event.hello;
    changed_ = true;
  }
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      if (rdma_resolve_route(id_.get(), static_cast<int>(krp_spec_resolve_ms(&ep_.spec()))) != 0) {
        set_stage(KRP_CM_NO_ROUTE, -errno);
      }
      return;
    case RDMA_CM_EVENT_ADDR_ERROR:
      return set_stage(unresolved(-event.status), event.status);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return set_stage(KRP_CM_RESOLVED, 0);
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return set_stage(KRP_CM_NO_ROUTE, event.status);
    case RDMA_CM_EVENT_ESTABLISHED:
      return set_stage(KRP_CM_UP, 0);
    case RDMA_CM_EVENT_REJECTED:
      return set_stage(KRP_CM_REFUSED, event.status);
    case RDMA_CM_EVENT_UNREACHABLE:
      return set_stage(KRP_CM_UNREACHABLE, event.status);
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_DISCONNECTED:
      return set_stage(KRP_CM_DOWN, event.status);
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return set_stage(KRP_CM_REMOVED, event.status);
    default:
      return;
  }
}

void Connection::on_device_event(ibv_event_type type) {
  // Data has arrived before the CM's RTU message, which may have been lost.
  if (type == IBV_EVENT_COMM_EST) {
    if (id_) rdma_notify(id_.get(), type);
    return;
  }
  const std::lock_guard held(state_mutex_);
  if (state_.event == 0) state_.event = static_cast<std::uint8_t>(type + 1);
  announce();
}

void Connection::announce() {
  changed_ = true;
  ep_.wake();
}

// Every pass of the wait loop asks, so this takes the lock only after a change.
const krp_cm_state& Connection::state() {
  if (ep_.port() && ep_.port()->is_removed() && known_.stage != KRP_CM_REMOVED)
    set_stage(KRP_CM_REMOVED, 0);
  if (!changed_) return known_;
  std::unique_lock held(state_mutex_);
  changed_ = false;
  known_ = state_;
  held.unlock();
  if (!path_known_ && known_.stage == KRP_CM_UP) {
    path_known_ = true;
    if (krp_describes_host(conn_) && !conn_->up)
      describe_path(device_, qp_.get(), ep_.result->local.host);
  }
  return known_;
}

void Connection::describe() {
  device_ = id_ ? query_device(id_->verbs, id_->port_num) : ep_.port()->device();
  const ibv_device_attr& attr = device_.attr;
  const bool has_srqs = attr.max_srq > 0 && attr.max_srq_sge > 1;
  conn_->caps = {.max_wr = static_cast<u32>(attr.max_qp_wr),
                 .max_cqe = static_cast<u32>(attr.max_cqe),
                 .max_srq_wr = has_srqs ? static_cast<u32>(attr.max_srq_wr) : 0,
                 .page_size = static_cast<u32>(memory::page_size()),
                 .iwarp = device_.is_iwarp(),
                 // Userspace is told only the lower of the limits for sends and for receives.
                 .scatters = attr.max_sge > 1,
                 .send_inv = (attr.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0,
                 .atomics = attr.atomic_cap != IBV_ATOMIC_NONE,
                 .pointers = false};
  if (!krp_describes_host(conn_)) return;
  describe_host(device_, ep_.result->local.host);
  if (id_) ep_.result->peer_addr = peer_of(*id_);
}

void Connection::create_qp() {
  const krp_spec& spec = ep_.spec();
  const bool inlines = !is_ctrl() && (spec.flags & KRP_REQ_INLINE) != 0 &&
                       krp_spec_initiates(&spec, krp_is_client(&ep_));
  ibv_qp_init_attr attr{};
  attr.send_cq = attr.recv_cq = cq_.get();
  attr.cap = {.max_send_wr = conn_->sq.depth,
              .max_recv_wr = conn_->rq.depth,
              .max_send_sge = krp_send_sges(conn_),
              .max_recv_sge = krp_recv_sges(conn_),
              .max_inline_data = inlines ? static_cast<std::uint32_t>(spec.size) : 0};
  attr.qp_type = IBV_QPT_RC;
  if (srq_owner_) {
    attr.srq = srq_owner_->srq_.get();
    attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
  }

  const bool failed = try_create_qp(pd(), attr) == nullptr;
  if (failed && id_ && !krp_is_client(&ep_) && is_withdrawn(id_.get())) {
    set_stage(KRP_CM_DOWN, 0);
  } else if (inlines && (failed ? errno == EINVAL : attr.cap.max_inline_data < spec.size)) {
    throw Error(EOPNOTSUPP,
                fmt::format("{} cannot send {} bytes inline", device_.name(), spec.size),
                "use a smaller size=, or remove inline");
  }
  if (failed) throw call_failed("make a queue pair");
}

void Connection::create() {
  if (conn_->may_carry_payload || krp_is_client(&ep_)) check_mode(ep_.spec(), device_);
  const std::uint64_t entries = conn_->sq.depth + conn_->rq.depth;
  const memory::Reservation queues(KRP_EP_BYTES + entries * KRP_ENTRY_BYTES);
  device_watch_ = ep_.event_loop().watch_device(device_.context);
  if ((conn_->caps.quirks & KRP_QUIRK_BAD_MMAP_OFFSET) != 0) offset_guard_.emplace(device_.context);
  if (const krp_conn* owner = krp_srq_owner(conn_)) {
    srq_owner_ = &of(owner);
    if (srq_owner_->device_.context != device_.context) check(krp_srq_elsewhere(conn_));
  } else {
    pd_.reset(ibv_alloc_pd(device_.context));
  }
  if (!pd()) throw call_failed("make a protection domain");
  channel_.reset(ibv_create_comp_channel(device_.context));
  if (!channel_) throw call_failed("make a completion channel");
  set_nonblocking(channel_->fd);
  cq_.reset(ibv_create_cq(device_.context, static_cast<int>(conn_->sq.depth + conn_->rq.depth),
                          static_cast<Handler*>(this), channel_.get(), 0));
  if (!cq_) throw call_failed("make a completion queue");
  create_qp();
  data_path_ = DataPath(*conn_, *qp_, device_.is_rxe());
}

void Connection::create_srq(std::uint32_t depth) {
  ibv_srq_init_attr attr{.attr = {.max_wr = depth, .max_sge = 2}};
  srq_.reset(ibv_create_srq(pd(), &attr));
  if (!srq_) throw call_failed("make a shared receive queue");
}

ibv_qp* Connection::try_create_qp(ibv_pd* pd, ibv_qp_init_attr& attr) {
  const auto held = scatter_to_cqe.set_for(ep_.spec());
  attr.qp_context = static_cast<Handler*>(this);
  if (!id_)
    qp_ = ep_.port()->create_qp(pd, attr);
  else if (rdma_create_qp(id_.get(), pd, &attr) == 0)
    qp_.reset(id_->qp);
  if (qp_) conn_->qp_num = qp_->qp_num;
  return qp_.get();
}

rdma_conn_param Connection::parameters(const krp_wire_hello* hello) const {
  // rping's server mirrors what it is asked for, and 255 tells librdmacm to choose.
  const int max = is_ctrl() ? 1 : UINT8_MAX - 1;
  const auto depth = [max](int ours, int theirs) {
    return static_cast<std::uint8_t>(std::min({max, ours, theirs}));
  };
  rdma_conn_param param{};
  param.private_data = hello;
  param.private_data_len = hello ? sizeof(*hello) : 0;
  param.responder_resources = depth(device_.attr.max_qp_rd_atom, peer_reads_in_);
  param.initiator_depth = depth(device_.attr.max_qp_init_rd_atom, peer_reads_out_);
  param.retry_count = KRP_RETRIES;
  param.rnr_retry_count = KRP_RETRIES;
  return param;
}

void Connection::connect(const krp_wire_hello* hello) {
  rdma_conn_param param = parameters(hello);
  errno = ep_.interruptibly([&] { return rdma_connect(id_.get(), &param) == 0 ? 0 : errno; });
  switch (const int code = errno) {
    case 0:
      return;
    case EINTR:
      check(krp_tick(&ep_));  // reports a stop
      return set_stage(KRP_CM_UNREACHABLE, -ETIMEDOUT);
    case EADDRINUSE:
    case EADDRNOTAVAIL:
      return set_stage(KRP_CM_PORT_TAKEN, -code);
    case ECONNREFUSED:
    case ECONNRESET:
      return set_stage(KRP_CM_REFUSED, -code);
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH:
      return set_stage(KRP_CM_UNREACHABLE, -code);
    default:
      throw call_failed("connect");
  }
}

void Connection::accept(const krp_wire_hello* hello) {
  rdma_conn_param param = parameters(hello);
  if (rdma_accept(id_.get(), &param) != 0) {
    const int code = errno;
    throw Recorded{krp_fail_as(&ep_, KRP_REASON_CONN_LOST, "read the client's output",
                               "cannot accept the client, which may have left: %s",
                               errno_text(code).c_str())};
  }
  if (krp_describes_host(conn_)) describe_path(device_, qp_.get(), ep_.result->local.host);
}

int Connection::join(const krp_path* path) {
  if (!ep_.port()->join(qp_.get(), *path)) return KRP_JOIN_UNRESOLVED;
  if (krp_describes_host(conn_)) describe_path(device_, qp_.get(), ep_.result->local.host);
  return 0;
}

void Connection::add_buffer(std::uint64_t size, unsigned int uses, krp_buf** buf) {
  if ((uses & KRP_USE_CAPSULES) != 0) charges_.push_back(ep_.pool().charge(size));
  Arena& arena = (uses & KRP_USE_CONTROL) != 0 ? messages_ : payload_;
  const Extent extent = arena.take(size, pd(), [this] { check(krp_tick(&ep_)); });
  *buf = buffers_.emplace_back(std::make_unique<Buffer>(*conn_, extent, size, uses)).get();
}

// A completion from before the queue was armed raises no event, hence the extra poll.
bool Connection::arm() {
  if (armed_) return false;
  armed_ = ibv_req_notify_cq(cq_.get(), 0) == 0;
  return armed_;
}

void Connection::take_completion_event() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) return;
  ibv_ack_cq_events(cq, 1);
  armed_ = false;
}

}  // namespace krping::user
