// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "session/fabric.hpp"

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

bool is_read(const krp_wr& wr) { return wr.req.opcode == KRP_WR_READ; }

bool is_payload(const krp_wr& wr) { return (wr.flags & KRP_WR_MESSAGE) == 0; }

void set_phase(krp_conn& conn, krp_phase phase) {
  if (conn.status.phase > KRP_PHASE_UP && phase != KRP_PHASE_REMOVED) return;
  conn.status.phase = phase;
  if (!conn.closed) conn.endpoint->wake();
}

void complete(krp_conn& conn, const krp_completion& done) {
  if (conn.closed || (conn.loses_completions && !done.is_recv)) return;
  conn.cq.push_back(done);
  if (std::exchange(conn.armed, false) || conn.endpoint->spinning) conn.endpoint->wake();
}

void flush(krp_conn& conn) {
  conn.failed = true;
  conn.retired += conn.requests.size();
  for (const Request& request : std::exchange(conn.requests, {}))
    complete(conn, {.slot = request.slot, .status = KRP_WC_FLUSHED});
  for (const auto& [slot, wr] : std::exchange(conn.receives, {}))
    complete(conn, {.slot = slot, .is_recv = true, .status = KRP_WC_FLUSHED});
}

// The bytes that a READ or WRITE names at `target`, or null if its key does not allow them.
u8* remote_bytes(krp_conn& target, const krp_request& req) {
  const u8 right = req.opcode == KRP_WR_READ ? KRP_RIGHT_REMOTE_READ : KRP_RIGHT_REMOTE_WRITE;
  for (Buffer& buffer : target.buffers) {
    if (buffer.key != 0 && buffer.key == req.rkey && (buffer.keys.rights & right) != 0 &&
        req.remote_addr + req.len <= buffer.keys.len)
      return buffer.data + req.remote_addr;
  }
  return nullptr;
}

}  // namespace

std::string Ending::verdict() const {
  if (!began || killed) return began ? "killed" : "none";
  return failure.err == 0 ? "pass" : krp_errno_name(failure.err);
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
  outcome_.client = ending_of(KRP_ROLE_CLIENT);
  outcome_.server = ending_of(KRP_ROLE_SERVER);
  return outcome_;
}

Ending Fabric::ending_of(krp_role host) const {
  const auto first = std::ranges::find(endpoints_, host, host_of);
  if (first == endpoints_.end()) return {};
  return {true, hosts_.at(host).killed, first->own.failure,
          first->own.local.counter[KRP_CNT_MESSAGES], first->ended_at};
}

Endpoint& Fabric::add_endpoint(const krp_spec& spec) {
  Endpoint& endpoint = endpoints_.emplace_back();
  endpoint.own.spec = spec;
  endpoint.result = &endpoint.own;
  endpoint.engine = KRP_ENGINE_USER;
  return endpoint;
}

void Fabric::start(Endpoint& endpoint) {
  endpoint.task = &scheduler_.spawn([this, &endpoint] {
    krp_session(&endpoint);
    endpoint.ended_at = scheduler_.now();
  });
  endpoint.task->frozen_until = hosts_.at(host_of(endpoint)).frozen_until;
}

// A user stops a run's first endpoint, which passes that on.
int Fabric::stopped(const Endpoint& endpoint) const {
  return endpoint.lane != 0 ? endpoint.stopped : hosts_.at(host_of(endpoint)).stopped;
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

  if (fault == Fault::stop || fault == Fault::unload)
    victim.stopped = fault == Fault::stop ? -ECANCELED : -ESHUTDOWN;
  if (fault == Fault::freeze || fault == Fault::pause)
    victim.frozen_until = scheduler_.now() + (fault == Fault::freeze ? 60 * kSecond : 400 * kMs);
  cable_is_cut_ |= fault == Fault::cut_cable;
  victim.killed |= fault == Fault::kill;
  victim.gone |= fault == Fault::kill || fault == Fault::remove_device;
  if (host == KRP_ROLE_SERVER && (victim.gone || victim.stopped != 0)) listening_ = false;

  for (krp_conn& conn : conns_) {
    if (conn.host != host || !victim.gone) continue;
    set_phase(conn, KRP_PHASE_REMOVED);
    if (victim.killed) hang_up(conn);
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

krp_conn& Fabric::resolve(Endpoint& endpoint) {
  krp_conn& conn = conns_.emplace_back(krp_conn{&endpoint, KRP_ROLE_CLIENT});
  conn.status.phase = hosts_.at(conn.host).gone ? KRP_PHASE_NO_DEVICE : KRP_PHASE_RESOLVED;
  return conn;
}

void Fabric::connect(krp_conn& conn, const krp_hello& hello) {
  transmit([this, &conn, hello] { on_request(conn, hello); });
}

void Fabric::on_request(krp_conn& client, const krp_hello& hello) {
  if (client.failed) return;
  Endpoint* server = nullptr;
  if (hello.kind == KRP_HELLO_CONTROL && std::exchange(listening_, false)) {
    server = &add_endpoint(parse("server"));
    server->hello = hello;
    start(*server);
  } else if (const auto entry = expected_.extract(hello.token)) {
    server = entry.mapped();
  }
  if (!server || hosts_.at(KRP_ROLE_SERVER).gone)
    return transmit([&client] { set_phase(client, KRP_PHASE_REFUSED); });
  server->incoming = client.peer = &conns_.emplace_back(krp_conn{server, KRP_ROLE_SERVER, &client});
  server->wake();
}

void Fabric::accept(krp_conn& conn, const krp_hello& hello) {
  if (conn.failed) return;
  set_phase(conn, KRP_PHASE_UP);
  transmit([&client = *conn.peer, hello] {
    if (client.status.phase <= KRP_PHASE_UP) client.status.hello = hello;
    set_phase(client, KRP_PHASE_UP);
  });
}

// What is still on the wire is lost. iWARP flushes the peer's queues before it tells why.
void Fabric::hang_up(krp_conn& conn) {
  flush(conn);
  if (!conn.peer) return;
  transmit([this, &peer = *conn.peer] {
    if (is_iwarp()) flush(peer);
    scheduler_.after(kLatency, [&peer] { set_phase(peer, KRP_PHASE_DOWN); });
  });
}

void Fabric::close(krp_conn& conn) {
  conn.closed = true;
  hang_up(conn);
  conn.buffers.clear();
}

int Fabric::post_recv(krp_conn& conn, u32 slot, const krp_wr& wr) {
  conn.receives.emplace_back(slot, wr);
  if (conn.failed) flush(conn);
  return 0;
}

int Fabric::post_send(krp_conn& conn, u32 slot, const krp_wr& wr) {
  Request request{wr, slot};
  const u8* bytes = wr.buf->data + wr.offset;
  if (!is_read(wr)) request.bytes.assign(bytes, bytes + wr.req.len);
  count(conn.host, Trigger::request);
  if (is_payload(wr))
    request.fault = count(conn.host, Trigger::transfer);
  else if (wr.req.len != 0 && bytes[offsetof(krp_wire_header, type)] == KRP_MSG_RESULT)
    request.fault = count(conn.host, Trigger::result);
  if (request.fault == Fault::refuse_post) return -EINVAL;
  conn.loses_completions |= request.fault == Fault::lose_completions;

  conn.requests.push_back(request);
  conn.wire.push_back(request);
  if (conn.failed) {
    flush(conn);
    return 0;
  }
  send_next(conn);
  return 0;
}

void Fabric::send_next(krp_conn& conn) {
  // iWARP completes a SEND or a WRITE as soon as TCP has its data.
  for (std::size_t i = 0; is_iwarp() && i < std::min(conn.wire.size(), kTcpWindow); i++) {
    Request& request = conn.wire[i];
    if (request.fault == Fault::bad_lkey) break;
    if (is_read(request.wr) || request.status) continue;
    request.status = 0;
    scheduler_.after(kUs, [this, &conn, index = conn.arrived + i] { finish(conn, index, 0); });
  }
  if (conn.sending || conn.wire.empty()) return;
  conn.sending = true;
  scheduler_.after(latency(), [this, &conn] { arrive(conn); });
}

// A request that fails leaves `sending` set, so that none behind it is sent.
void Fabric::arrive(krp_conn& conn) {
  if (conn.failed) return;
  Request& request = conn.wire.front();
  krp_conn& peer = *conn.peer;
  if (request.fault == Fault::bad_lkey)
    return acknowledge(conn, conn.arrived, KRP_WC_LOCAL_PROTECTION, 0);
  if (cable_is_cut_ || peer.failed) {
    if (!is_iwarp()) acknowledge(conn, conn.arrived, KRP_WC_RETRY_EXCEEDED, kRetriesRunOut);
    return;
  }

  const std::optional<u16> status = execute(conn, request);
  if (status != 0 && is_iwarp()) {
    hang_up(peer);
    return set_phase(peer, KRP_PHASE_DOWN);
  }
  // RoCE sends again until there is a receive.
  if (!status) return scheduler_.after(kMs, [this, &conn] { arrive(conn); });
  acknowledge(conn, conn.arrived++, *status, latency());
  if (status != 0) return flush(peer);
  conn.wire.pop_front();
  conn.sending = false;
  send_next(conn);
}

// Moves a request's bytes, and returns its status. A SEND that finds no receive has none.
std::optional<u16> Fabric::execute(krp_conn& conn, Request& request) {
  const krp_request& req = request.wr.req;
  krp_conn& peer = *conn.peer;
  const bool sends = req.opcode == KRP_WR_SEND;
  if (sends && peer.receives.empty()) return std::nullopt;
  if (req.len == 0) return 0;

  const krp_wr* receive = sends ? &peer.receives.front().second : nullptr;
  u8* there = sends ? receive->buf->data + receive->offset : remote_bytes(peer, req);
  if (!there || request.fault == Fault::bad_rkey)
    return sends ? KRP_WC_REMOTE_OPERATION : KRP_WC_REMOTE_ACCESS;
  if (sends && receive->req.len < req.len) return KRP_WC_REMOTE_INVALID;

  u8* to = is_read(request.wr) ? request.wr.buf->data + request.wr.offset : there;
  if (request.fault != Fault::drop_data)
    std::copy_n(is_read(request.wr) ? there : request.bytes.data(), req.len, to);
  if (request.fault == Fault::corrupt_data) to[req.len / 2] ^= 0x10;
  if (is_payload(request.wr) && request.fault != Fault::drop_data &&
      request.fault != Fault::corrupt_data)
    outcome_.delivered += req.len;

  if (sends) {
    complete(peer, {.slot = peer.receives.front().first, .is_recv = true, .len = req.len});
    peer.receives.pop_front();
  } else if (peer.endpoint->spinning) {
    peer.endpoint->wake();
  }
  return 0;
}

// Acknowledgements keep their order, whatever their delays.
void Fabric::acknowledge(krp_conn& conn, std::uint64_t index, u16 status, std::uint64_t delay) {
  conn.acked_at = std::max(conn.acked_at, scheduler_.now() + delay);
  scheduler_.at(conn.acked_at, [this, &conn, index, status] { finish(conn, index, status); });
}

// Requests complete in order, whenever each one is done.
void Fabric::finish(krp_conn& conn, std::uint64_t index, u16 status) {
  if (index < conn.retired) return;
  conn.requests.at(index - conn.retired).status = status;
  while (!conn.requests.empty()) {
    const Request request = conn.requests.front();
    if (!request.status) return;
    conn.requests.pop_front();
    conn.retired++;
    if (request.status != 0 || (request.wr.flags & KRP_WR_SIGNALED) != 0)
      complete(conn, {.slot = request.slot, .status = *request.status});
    if (request.status != 0) return is_iwarp() ? hang_up(conn) : flush(conn);
  }
}

}  // namespace scripted
