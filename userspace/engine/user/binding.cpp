// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The functions that portable code expects of an engine.
#include <cstdio>
#include <ctime>

#include "engine/user/end.hpp"
#include "engine/user/listener.hpp"

using krping::user::Buffer;
using krping::user::Connection;
using krping::user::End;
using krping::user::guarded;

namespace {

u64 read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<u64>(time.tv_sec) * 1'000'000'000 + static_cast<u64>(time.tv_nsec);
}

}  // namespace

u64 krp_now() { return read_clock(CLOCK_MONOTONIC); }

u64 krp_cpu_now() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void krp_engine_log(krp_end* /*end*/, const char* line) { fprintf(stderr, "krping: %s\n", line); }

bool krp_engine_debugs() { return false; }

int krp_engine_stopped(krp_end* end) { return End::of(end).is_stopped() ? -ECANCELED : 0; }

void krp_engine_sleep(krp_end* end, u64 ns) { End::of(end).sleep(ns); }

void krp_engine_wake(krp_end* end) { End::of(end).wake(); }

void krp_engine_relax(krp_end* end) { End::of(end).relax(); }

void krp_engine_expect(krp_end* end) {
  guarded(end, [&] { End::of(end).listener().expect(End::of(end)); });
}

void krp_engine_connected(krp_end* end) { End::of(end).listener().connected(End::of(end)); }

// No verb of userspace waits for a queue to drain, so the result can wait for teardown.
void krp_engine_decided(krp_end* /*end*/) {}

int krp_conn_resolve(krp_link* link, u32 address_ms) {
  return guarded(link->end, [&] {
    (new Connection(End::of(link->end), static_cast<int>(address_ms)))->attach(*link);
  });
}

bool krp_conn_adopt(krp_link* link) { return End::of(link->end).adopt(*link); }

void krp_conn_describe(krp_link* link) {
  guarded(link->end, [&] { Connection::of(link).describe(); });
}

int krp_conn_create(krp_link* link) {
  return guarded(link->end, [&] { Connection::of(link).create(); });
}

int krp_conn_connect(krp_link* link, const krp_wire_hello* hello) {
  return guarded(link->end, [&] { Connection::of(link).connect(*hello); });
}

int krp_conn_accept(krp_link* link, const krp_wire_hello* hello) {
  return guarded(link->end, [&] { Connection::of(link).accept(hello); });
}

void krp_conn_status(krp_link* link, krping::user::Status* status) {
  *status = Connection::of(link).status();
}

void krp_conn_destroy(krp_link* link) {
  delete &Connection::of(link);
  link->conn = nullptr;
}

int krp_conn_post_send(krp_link* link) { return Connection::of(link).post_send(); }

int krp_conn_post_recv(krp_link* link) { return Connection::of(link).post_recv(); }

int krp_conn_poll(krp_link* link, krp_completion* done) { return Connection::of(link).poll(done); }

bool krp_conn_arm(krp_link* link) { return Connection::of(link).arm(); }

int krp_conn_revoke_deferred(krp_link* /*link*/) { return 0; }

int krp_buf_create(krp_link* link, u64 size, unsigned int uses, krp_buf** buf) {
  return guarded(link->end, [&] { *buf = &Connection::of(link).add_buffer(size, uses); });
}

int krp_buf_expose(krp_buf* buf, u64 len, krp_use use) {
  return guarded(buf->link->end, [&] { Buffer::of(buf).mode().expose(len, use); });
}

int krp_buf_revoke(krp_buf* buf, u32 gone) {
  return guarded(buf->link->end, [&] { Buffer::of(buf).mode().revoke(gone); });
}

void krp_buf_to_cpu(krp_buf* buf, u64 offset, u64 len) {
  guarded(buf->link->end, [&] { Buffer::of(buf).to_cpu(offset, len); });
}

void krp_buf_to_device(krp_buf* buf, u64 offset, u64 len) {
  guarded(buf->link->end, [&] { Buffer::of(buf).to_device(offset, len); });
}
