// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "session/fabric.hpp"

#include <array>
#include <sstream>
#include <stdexcept>

extern "C" {
#include "kmod/portable/session.h"
}

namespace scripted {
namespace {

constexpr std::uint64_t kLatency = 200 * kUs;
constexpr std::uint64_t kRetriesRunOut = 500 * kMs;
constexpr std::size_t kTcpWindow = 4;  // in requests

krp_role host_of(const Endpoint& endpoint) { return static_cast<krp_role>(endpoint.own.spec.role); }

// The control connection of worker 0, which carries the result of the whole run.
bool is_first_control(const krp_rdma& rdma) {
  return rdma.endpoint->worker == 0 && rdma.endpoint->ctrl.rdma == &rdma;
}

bool is_read(const krp_wr& wr) { return wr.req.opcode == KRP_WR_READ || krp_wr_is_atomic(&wr); }

bool is_payload(const krp_wr& wr) { return (wr.flags & KRP_WR_MESSAGE) == 0; }

// The tail of a capsule that has segments holds their keys.
std::uint32_t payload_bytes(const krp_wr& wr) {
  if (is_payload(wr)) return wr.req.len;
  krp_wire_capsule head{};
  if (wr.tail.len != 0) memcpy(&head, wr.buf->data + wr.offset, sizeof head);
  return head.count == 0 ? wr.tail.len : 0;
}

void set_stage(krp_rdma& rdma, krp_cm_stage stage) {
  if (rdma.state.stage > KRP_CM_UP && stage != KRP_CM_REMOVED) return;
  rdma.state.stage = stage;
  if (!rdma.closed) rdma.endpoint->wake();
}

void complete(krp_rdma& rdma, const krp_completion& done) {
  if (rdma.closed || (rdma.loses_completions && !done.is_recv)) return;
  rdma.cq.push_back(done);
  if (std::exchange(rdma.armed, false) || rdma.endpoint->spinning) rdma.endpoint->wake();
}

void flush(krp_rdma& rdma) {
  rdma.failed = true;
  rdma.retired += rdma.requests.size();
  for (const Request& request : std::exchange(rdma.requests, {}))
    complete(rdma, {.slot = request.slot, .status = KRP_WC_FLUSHED});
  for (const auto& [slot, wr] : std::exchange(rdma.receives, {}))
    complete(rdma, {.slot = slot, .is_recv = true, .status = KRP_WC_FLUSHED});
}

// The bytes that a READ or WRITE names at `target`, or null if its key does not allow them.
u8* remote_bytes(krp_rdma& target, const krp_wr& wr) {
  const krp_wr_info& req = wr.req;
  u8 right = req.opcode == KRP_WR_READ ? KRP_RIGHT_REMOTE_READ : KRP_RIGHT_REMOTE_WRITE;
  if (krp_wr_is_atomic(&wr)) right = KRP_RIGHT_ATOMIC;
  for (Buffer& buffer : target.buffers) {
    if (buffer.key != 0 && buffer.key == req.rkey && (buffer.keys.access & right) != 0 &&
        req.remote_addr >= buffer.keys.start &&
        req.remote_addr + req.len <= buffer.keys.start + buffer.keys.len)
      return buffer.data + req.remote_addr;
  }
  return nullptr;
}

void apply_atomic(const krp_wr& wr, u8* target) {
  u64 value = 0;
  memcpy(&value, target, sizeof value);
  if (wr.req.opcode == KRP_WR_FETCH_ADD)
    value += krp_wr_compare_add(&wr);
  else if (value == krp_wr_compare_add(&wr))
    value = krp_wr_swap(&wr);
  memcpy(target, &value, sizeof value);
}

// Completes the receive that `request` has taken at `peer`.
void take_receive(krp_rdma& peer, const Request& request) {
  const krp_wr& wr = request.wr;
  krp_completion done{.slot = peer.receive_queue().front().first,
                      .is_recv = true,
                      .invalidated = wr.req.opcode == KRP_WR_SEND_INV,
                      .has_imm = krp_wr_has_imm(&wr) && request.fault != Fault::drop_imm,
                      .len = static_cast<u32>(request.bytes.size())};
  done.rkey = wr.req.rkey;
  if (krp_wr_has_imm(&wr))
    done.imm = request.fault == Fault::swap_imm ? krp_wr_imm(&wr) : htobe32(krp_wr_imm(&wr));
  if (request.fault != Fault::lose_receive) complete(peer, done);
  peer.receive_queue().pop_front();
}

}  // namespace

std::string Ending::verdict() const {
  if (!began || killed) return began ? "killed" : "none";
  return failure.err == 0 ? "pass" : krp_reason_name(static_cast<krp_reason>(failure.reason));
}

std::string describe(const Script& script, const Outcome& outcome) {
  std::ostringstream text;
  text << script.options << (script.iwarp ? " on iWARP" : " on RoCE") << ", jitter "
       << script.jitter << ", seed " << script.seed << "\n";
  for (const Injection& one : script.injections) {
    text << "fault " << static_cast<int>(one.fault) << " at the " << krp_role_name(one.host)
         << ", trigger " << static_cast<int>(one.trigger) << " number " << one.count << "\n";
  }
  for (const Ending* ending : {&outcome.client, &outcome.server}) {
    std::array<char, KRP_MESSAGE_MAX> line{};
    krp_text words = krp_text_on(line.data(), line.size());
    if (ending->failure.err != 0) krp_failure_format(&words, &ending->failure);
    text << ending->verdict() << " after " << ending->time / kMs << " ms and " << ending->messages
         << " messages: " << line.data() << "\n";
  }
  return text.str();
}

krp_spec Fabric::parse(const std::string& options) const {
  krp_spec spec{};
  krp_failure failure{};
  if (krp_options_parse(&spec, options.data(), options.size(), KRP_ENGINE_USER, &failure) != 0)
    throw std::invalid_argument(options + ": " + static_cast<const char*>(failure.cause));
  return spec;
}

Outcome Fabric::play() {
  outcome_.spec = parse("client,addr=192.0.2.1," + script_.options);
  for (const Injection& one : script_.injections)
    if (one.trigger == Trigger::millisecond)
      scheduler_.at(one.count * kMs, [this, one] { strike(one.fault, one.host); });
  start(add_endpoint(outcome_.spec));
  scheduler_.run();
  outcome_.stopped_unconnected &= reported_round_ != endpoints_.front().rounds.count;
  outcome_.client = ending_of(KRP_ROLE_CLIENT);
  outcome_.server = ending_of(KRP_ROLE_SERVER);
  return outcome_;
}

Ending Fabric::ending_of(krp_role host) const {
  // A server that was started again has a new first endpoint.
  const auto first = std::find_if(endpoints_.rbegin(), endpoints_.rend(), [&](const Endpoint& one) {
    return host_of(one) == host && one.worker == 0;
  });
  if (first == endpoints_.rend()) return {};
  const auto& counter = first->own.local.counter;
  return {.began = true,
          .killed = hosts_.at(host).killed,
          .stopped_by = hosts_.at(host).stopped,
          .failure = first->own.failure,
          .messages = counter[KRP_CNT_MESSAGES],
          .time = first->ended_at,
          .dma_first = counter[KRP_CNT_DMA_FIRST],
          .dma_last = counter[KRP_CNT_DMA_LAST],
          .counter = {std::begin(counter), std::end(counter)},
          .idle_turns = first->turns,
          .samples = first->own.latency.count,
          .mean_ns = first->own.latency.sum / std::max<u64>(first->own.latency.count, 1)};
}

Endpoint& Fabric::add_endpoint(const krp_spec& spec) {
  Endpoint& endpoint = endpoints_.emplace_back();
  endpoint.own.spec = spec;
  endpoint.result = &endpoint.own;
  endpoint.engine = script_.engine ? script_.engine : &kEngine;
  return endpoint;
}

void Fabric::start(Endpoint& endpoint) {
  krp_set_count(&endpoint, KRP_CNT_DMA_FIRST, dma_address_of(endpoint.worker));
  krp_set_count(&endpoint, KRP_CNT_DMA_LAST, dma_address_of(endpoint.worker));
  endpoint.task = &scheduler_.spawn([this, &endpoint] {
    krp_session(&endpoint);
    endpoint.ended_at = scheduler_.now();
  });
  endpoint.task->frozen_until = hosts_.at(host_of(endpoint)).frozen_until;
}

// A user stops a run's first endpoint, which passes that on.
int Fabric::stopped(const Endpoint& endpoint) const {
  return endpoint.worker != 0 ? endpoint.stopped : hosts_.at(host_of(endpoint)).stopped;
}

// Strikes the host, or returns the fault if it is one for the request that was counted.
std::optional<Fault> Fabric::count(krp_role host, Trigger trigger) {
  const unsigned int count = ++hosts_.at(host).counts[trigger];
  std::optional<Fault> for_request;
  for (const Injection& one : script_.injections) {
    if (one.host != host || one.trigger != trigger || one.count != count) continue;
    strike(one.fault, host);
    if (one.fault < Fault::stop) for_request = one.fault;
  }
  return for_request;
}

void Fabric::strike(Fault fault, krp_role host) {
  Host& victim = hosts_.at(host);
  outcome_.struck.push_back(fault);
  outcome_.struck_at = scheduler_.now();
  if (fault < Fault::stop) return;

  if (fault == Fault::recover) {
    victim.stopped = 0;
    victim.gone = victim.killed = cable_is_cut_ = false;
    listening_ = true;
    return;
  }
  // As in the module, a run keeps the first reason to stop that it is given.
  if ((fault == Fault::stop || fault == Fault::unload) && victim.stopped == 0) {
    if (host == KRP_ROLE_CLIENT) outcome_.stopped_unconnected = !client_can_report_;
    victim.stopped = fault == Fault::stop ? -ECANCELED : -ESHUTDOWN;
  }
  if (fault == Fault::freeze || fault == Fault::pause)
    victim.frozen_until = scheduler_.now() + (fault == Fault::freeze ? 60 * kSecond : 400 * kMs);
  cable_is_cut_ |= fault == Fault::cut_cable;
  victim.killed |= fault == Fault::kill;
  victim.gone |= fault == Fault::kill || fault == Fault::remove_device;
  if (host == KRP_ROLE_SERVER && (victim.gone || victim.stopped != 0)) listening_ = false;

  for (krp_rdma& rdma : conns_) {
    if (rdma.host != host || !victim.gone) continue;
    set_stage(rdma, KRP_CM_REMOVED);
    if (victim.killed) hang_up(rdma);
  }
  for (const Endpoint& endpoint : endpoints_) {
    if (host_of(endpoint) != host || !endpoint.task) continue;
    endpoint.task->frozen_until = victim.frozen_until;
    endpoint.wake();
  }
}

std::uint64_t Fabric::latency() { return kLatency + random_() % (script_.jitter + 1); }

void Fabric::transmit(const std::function<void()>& arrival) {
  scheduler_.after(latency(), [this, arrival] {
    if (!cable_is_cut_) arrival();
  });
}

krp_rdma& Fabric::resolve(Endpoint& endpoint) {
  krp_rdma& rdma = conns_.emplace_back(krp_rdma{&endpoint, KRP_ROLE_CLIENT});
  rdma.state.stage = hosts_.at(rdma.host).gone ? KRP_CM_NO_DEVICE : KRP_CM_RESOLVED;
  return rdma;
}

void Fabric::connect(krp_rdma& rdma, const krp_hello& hello) {
  transmit([this, &rdma, hello] { on_request(rdma, script_.rping ? krp_hello{} : hello); });
}

void Fabric::on_request(krp_rdma& client, const krp_hello& hello) {
  if (client.failed) return;
  Endpoint* server = nullptr;
  if (hello.kind != KRP_HELLO_DATA && scheduler_.now() >= script_.listens_at &&
      std::exchange(listening_, false)) {
    server = &add_endpoint(parse("server"));
    server->hello = hello;
    start(*server);
  } else if (const auto entry = expected_.extract(hello.token)) {
    server = entry.mapped();
  }
  if (!server || hosts_.at(KRP_ROLE_SERVER).gone)
    return transmit([&client] { set_stage(client, KRP_CM_REFUSED); });
  server->incoming = client.peer = &conns_.emplace_back(krp_rdma{server, KRP_ROLE_SERVER, &client});
  server->wake();
}

void Fabric::accept(krp_rdma& rdma, const krp_hello& hello) {
  if (rdma.failed) return;
  set_stage(rdma, KRP_CM_UP);
  transmit([this, &client = *rdma.peer, hello] {
    if (client.state.stage <= KRP_CM_UP) client.state.hello = hello;
    client_can_report_ |= is_first_control(client);
    set_stage(client, KRP_CM_UP);
  });
}

// What is still on the wire is lost. iWARP flushes the peer's queues before it tells why.
void Fabric::hang_up(krp_rdma& rdma) {
  flush(rdma);
  if (!rdma.peer) return;
  transmit([this, &peer = *rdma.peer] {
    if (is_iwarp()) flush(peer);
    scheduler_.after(kLatency, [&peer] { set_stage(peer, KRP_CM_DOWN); });
  });
}

void Fabric::close(krp_rdma& rdma) {
  rdma.closed = true;
  hang_up(rdma);
  rdma.buffers.clear();
}

int Fabric::post_recv(krp_rdma& rdma, u32 slot, const krp_wr& wr) {
  rdma.receive_queue().emplace_back(slot, wr);
  if (rdma.failed) flush(rdma);
  return 0;
}

int Fabric::post_send(krp_rdma& rdma, u32 slot, const krp_wr& wr) {
  Request request{wr, slot};
  const u8* bytes = wr.buf->data + wr.offset;
  if (!is_read(wr)) request.bytes.assign(bytes, bytes + wr.req.len);
  request.bytes.insert(request.bytes.end(), wr.buf->data + wr.tail.addr,
                       wr.buf->data + wr.tail.addr + wr.tail.len);
  const bool is_capsule = (wr.buf->uses & KRP_USE_CAPSULES) != 0;
  const bool is_result = !is_payload(wr) && !is_capsule && !script_.rping && wr.req.len != 0 &&
                         bytes[offsetof(krp_wire_header, type)] == KRP_MSG_RESULT;
  if (is_result && rdma.host == KRP_ROLE_CLIENT && is_first_control(rdma)) {
    client_can_report_ = false;
    reported_round_ = rdma.endpoint->rounds.count;
  }
  const std::optional<Fault> as_request = count(rdma.host, Trigger::request);
  if (is_payload(wr))
    request.fault = count(rdma.host, Trigger::transfer);
  else if (is_capsule)
    request.fault = count(rdma.host, Trigger::capsule);
  else if (is_result)
    request.fault = count(rdma.host, Trigger::result);
  if (as_request) request.fault = as_request;
  if (request.fault == Fault::refuse_post) return -EINVAL;
  if (request.fault == Fault::lack_opcode) return -EOPNOTSUPP;
  rdma.fails_teardown |= request.fault == Fault::fail_teardown;
  rdma.loses_completions |= request.fault == Fault::lose_completions;

  rdma.requests.push_back(request);
  rdma.wire.push_back(request);
  if (rdma.failed) {
    flush(rdma);
    return 0;
  }
  send_next(rdma);
  return 0;
}

void Fabric::send_next(krp_rdma& rdma) {
  // iWARP completes a SEND or a WRITE as soon as TCP has its data.
  for (std::size_t i = 0; is_iwarp() && i < std::min(rdma.wire.size(), kTcpWindow); i++) {
    Request& request = rdma.wire[i];
    if (request.fault == Fault::bad_lkey) break;
    if (is_read(request.wr) || request.status) continue;
    request.status = 0;
    scheduler_.after(kUs, [this, &rdma, index = rdma.arrived + i] { finish(rdma, index, 0); });
  }
  if (rdma.sending || rdma.wire.empty()) return;
  rdma.sending = true;
  scheduler_.after(latency() + (rdma.wire.front().fault == Fault::delay ? kSecond : 0),
                   [this, &rdma] { arrive(rdma); });
}

// A request that fails leaves `sending` set, so that none behind it is sent.
void Fabric::arrive(krp_rdma& rdma) {
  if (rdma.failed) return;
  Request& request = rdma.wire.front();
  krp_rdma& peer = *rdma.peer;
  if (request.fault == Fault::bad_lkey)
    return acknowledge(rdma, rdma.arrived, KRP_WC_LOCAL_PROTECTION, 0);
  if (cable_is_cut_ || peer.failed) {
    if (!is_iwarp()) acknowledge(rdma, rdma.arrived, KRP_WC_RETRY_EXCEEDED, kRetriesRunOut);
    return;
  }

  const std::optional<u16> status = execute(rdma, request);
  if (status != 0 && is_iwarp()) {
    hang_up(peer);
    return set_stage(peer, KRP_CM_DOWN);
  }
  // RoCE sends again until there is a receive.
  if (!status) return scheduler_.after(kMs, [this, &rdma] { arrive(rdma); });
  acknowledge(rdma, rdma.arrived++, *status, latency());
  if (status != 0) return flush(peer);
  rdma.wire.pop_front();
  rdma.sending = false;
  send_next(rdma);
}

// Moves a request's bytes, and returns its status. A SEND that finds no receive has none.
std::optional<u16> Fabric::execute(krp_rdma& rdma, Request& request) {
  const krp_wr_info& req = request.wr.req;
  krp_rdma& peer = *rdma.peer;
  const bool sends =
      req.opcode == KRP_WR_SEND || req.opcode == KRP_WR_SEND_INV || req.opcode == KRP_WR_SEND_IMM;
  const bool takes_receive = sends || req.opcode == KRP_WR_WRITE_IMM;
  if (takes_receive && peer.receive_queue().empty()) return std::nullopt;
  if (req.len == 0) return 0;

  const krp_wr* receive = sends ? &peer.receive_queue().front().second : nullptr;
  u8* there = sends ? receive->buf->data + receive->offset : remote_bytes(peer, request.wr);
  if (!there || request.fault == Fault::bad_rkey)
    return sends ? KRP_WC_REMOTE_OPERATION : KRP_WC_REMOTE_ACCESS;
  if (sends && (receive->req.len < req.len || receive->tail.len < request.wr.tail.len))
    return KRP_WC_REMOTE_INVALID;

  std::vector<u8> bytes = is_read(request.wr) ? std::vector(there, there + req.len) : request.bytes;
  if (request.fault == Fault::corrupt_data) bytes[bytes.size() / 2] ^= 0x10;
  if (request.fault == Fault::swap_data)
    std::copy_n(latest_payload_.begin(), std::min(bytes.size(), latest_payload_.size()),
                bytes.begin());
  if (is_payload(request.wr)) latest_payload_ = bytes;
  if (request.fault != Fault::drop_data) {
    std::copy_n(bytes.begin(), req.len,
                is_read(request.wr) ? request.wr.buf->data + request.wr.offset : there);
    if (krp_wr_is_atomic(&request.wr) && request.fault != Fault::drop_update)
      apply_atomic(request.wr, there);
    if (sends)
      std::copy(bytes.begin() + req.len, bytes.end(), receive->buf->data + receive->tail.addr);
  }
  if (request.fault != Fault::drop_data && request.fault != Fault::corrupt_data &&
      request.fault != Fault::swap_data)
    outcome_.delivered += payload_bytes(request.wr);

  if (request.fault == Fault::repeat_send) take_receive(peer, request);
  if (takes_receive)
    take_receive(peer, request);
  else if (peer.endpoint->spinning)
    peer.endpoint->wake();
  return 0;
}

// Acknowledgements keep their order, whatever their delays.
void Fabric::acknowledge(krp_rdma& rdma, std::uint64_t index, u16 status, std::uint64_t delay) {
  rdma.acked_at = std::max(rdma.acked_at, scheduler_.now() + delay);
  scheduler_.at(rdma.acked_at, [this, &rdma, index, status] { finish(rdma, index, status); });
}

// Requests complete in order, whenever each one is done.
void Fabric::finish(krp_rdma& rdma, std::uint64_t index, u16 status) {
  if (index < rdma.retired) return;
  rdma.requests.at(index - rdma.retired).status = status;
  while (!rdma.requests.empty()) {
    const Request request = rdma.requests.front();
    if (!request.status) return;
    rdma.requests.pop_front();
    rdma.retired++;
    if (request.status != 0 ||
        ((request.wr.flags & KRP_WR_SIGNALED) != 0 && request.fault != Fault::lose_completion))
      complete(rdma, {.slot = request.slot, .status = *request.status});
    if (request.status != 0) return is_iwarp() ? hang_up(rdma) : flush(rdma);
  }
}

}  // namespace scripted
