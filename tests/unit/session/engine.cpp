// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The functions of engine.h, on the fabric that is being played. Its modes are mr and reg_mr.
#include <cstdio>

#include "session/fabric.hpp"

using scripted::Buffer;
using scripted::Endpoint;

namespace {

// Small, so that a message of a modest size has several pieces.
constexpr u8 kPieceShift = 13;

scripted::Fabric* fabric;

Endpoint& endpoint_of(krp_end* end) { return *static_cast<Endpoint*>(end); }

bool keeps_its_key(const krp_buf& buf) {
  return (buf.uses & KRP_USE_CONTROL) != 0 || krp_spec_of(buf.link->end)->mode == KRP_MODE_MR;
}

int post_all(krp_ring& ring, const auto& verb) {
  for (; ring.posted != ring.added; ring.posted++) {
    const u32 slot = ring.posted & ring.mask;
    if (const int err = verb(slot, ring.wr[slot]); err != 0) return err;
  }
  return 0;
}

}  // namespace

scripted::Outcome scripted::play(const Script& script) {
  Fabric played(script);
  fabric = &played;
  Outcome outcome = played.play();
  fabric = nullptr;
  return outcome;
}

u64 krp_now() { return fabric->scheduler().now(); }

u64 krp_cpu_now() { return 0; }

void krp_engine_log(krp_end* end, const char* line) {
  printf("%10.6f QP %u %s\n", static_cast<double>(krp_now()) / 1e9, end->lane, line);
}

bool krp_engine_debugs() { return getenv("KRPING_DEBUG") != nullptr; }

int krp_engine_stopped(krp_end* end) { return fabric->stopped(endpoint_of(end)); }

void krp_engine_sleep(krp_end* /*end*/, u64 ns) { fabric->scheduler().sleep(ns); }

void krp_engine_wake(krp_end* end) { endpoint_of(end).wake(); }

int krp_engine_place(krp_end* /*end*/) { return 0; }

// Spinning for real would take as many turns as the fake clock has ticks.
void krp_engine_relax(krp_end* end) {
  endpoint_of(end).spinning = true;
  fabric->scheduler().sleep(10 * scripted::kMs);
  endpoint_of(end).spinning = false;
}

void krp_engine_expect(krp_end* end) { fabric->expect(endpoint_of(end)); }

void krp_engine_connected(krp_end* end) {
  fabric->forget(endpoint_of(end));
  if (krp_conn* unwanted = std::exchange(endpoint_of(end).incoming, nullptr))
    fabric->close(*unwanted);
}

void krp_engine_decided(krp_end* /*end*/) {}

int krp_lane_create(krp_end* end, krp_end** lane) {
  *lane = &fabric->add_endpoint(*krp_spec_of(end));
  return 0;
}

int krp_lane_start(krp_end* end, krp_end* lane) {
  if (!krp_is_client(end)) krp_engine_expect(lane);
  fabric->start(endpoint_of(lane));
  return 0;
}

void krp_lane_stop(krp_end* lane, int why) {
  endpoint_of(lane).stopped = why;
  krp_engine_wake(lane);
}

void krp_lane_join(krp_end* end, krp_end* lane, krp_failure* failure) {
  while (!endpoint_of(lane).task->done) krp_engine_sleep(end, scripted::kMs);
  *failure = lane->result->failure;
}

int krp_conn_resolve(krp_link* link, u32 /*address_ms*/) {
  link->conn = &fabric->resolve(endpoint_of(link->end));
  return 0;
}

bool krp_conn_adopt(krp_link* link) {
  link->conn = std::exchange(endpoint_of(link->end).incoming, nullptr);
  return link->conn != nullptr;
}

void krp_conn_describe(krp_link* link) {
  link->caps = {.max_wr = 1024, .max_cqe = 4096, .iwarp = fabric->is_iwarp()};
}

int krp_conn_create(krp_link* /*link*/) { return 0; }

int krp_conn_connect(krp_link* link, const krp_wire_hello* hello) {
  fabric->connect(*link->conn, krp_hello_decode(hello, sizeof(*hello)));
  return 0;
}

int krp_conn_accept(krp_link* link, const krp_wire_hello* hello) {
  fabric->accept(*link->conn, krp_hello_decode(hello, sizeof(*hello)));
  return 0;
}

void krp_conn_status(krp_link* link, scripted::ConnStatus* status) { *status = link->conn->status; }

void krp_conn_destroy(krp_link* link) { fabric->close(*link->conn); }

int krp_conn_post_send(krp_link* link) {
  return post_all(link->sq, [link](u32 slot, const krp_wr& wr) {
    return fabric->post_send(*link->conn, slot, wr);
  });
}

int krp_conn_post_recv(krp_link* link) {
  return post_all(link->rq, [link](u32 slot, const krp_wr& wr) {
    return scripted::Fabric::post_recv(*link->conn, slot, wr);
  });
}

int krp_conn_poll(krp_link* link, krp_completion* done) {
  auto& cq = link->conn->cq;
  const int count = std::min<int>(KRP_POLL_BATCH, static_cast<int>(cq.size()));
  std::copy_n(cq.begin(), count, done);
  cq.erase(cq.begin(), cq.begin() + count);
  return count;
}

bool krp_conn_arm(krp_link* link) { return !std::exchange(link->conn->armed, true); }

int krp_conn_revoke_deferred(krp_link* /*link*/) { return 0; }

int krp_buf_create(krp_link* link, u64 size, unsigned int uses, krp_buf** buf) {
  Buffer& buffer = link->conn->buffers.emplace_back();
  buffer.bytes.resize(size);
  buffer.pieces.resize(krp_pieces(size, kPieceShift));
  *buf = &buffer;
  **buf = {link, buffer.bytes.data(), size, uses, kPieceShift, {buffer.pieces.data()}};
  return 0;
}

int krp_buf_expose(krp_buf* buf, u64 len, krp_use use) {
  auto& buffer = *static_cast<Buffer*>(buf);
  if (buffer.key == 0 || !keeps_its_key(buffer)) buffer.key = fabric->new_key();
  buffer.keys = {
      buffer.pieces.data(), len, kPieceShift,
      krp_rights_for(keeps_its_key(buffer) ? buffer.uses : unsigned{use}, fabric->is_iwarp())};
  for (u64 i = 0; i < buffer.pieces.size(); i++)
    buffer.pieces[i] = {i << kPieceShift, buffer.key, buffer.key};
  return 0;
}

int krp_buf_revoke(krp_buf* buf, u32 /*gone*/) {
  if (!keeps_its_key(*buf)) static_cast<Buffer*>(buf)->key = 0;
  return 0;
}

void krp_buf_to_cpu(krp_buf* /*buf*/, u64 /*offset*/, u64 /*len*/) {}

void krp_buf_to_device(krp_buf* /*buf*/, u64 /*offset*/, u64 /*len*/) {}
