// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Two hosts, and reliable connections between them that behave as RoCE's or iWARP's do.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "session/script.hpp"

extern "C" {
#include "kmod/portable/core/ep.h"
}

namespace scripted {

extern const krp_engine_ops kEngine;

struct Endpoint : krp_ep {
  krp_result own{};
  Scheduler::Task* task = nullptr;
  krp_rdma* incoming = nullptr;
  int stopped = 0;
  bool spinning = false;
  unsigned int turns = 0;
  std::uint64_t ended_at = 0;

  void wake() const {
    if (task) task->woken = true;
  }
};

struct Buffer : krp_buf {
  std::vector<u8> bytes;
  std::vector<krp_seg> segs;
  u32 key = 0;
};

// A send queue's request, from its post to its completion.
struct Request {
  krp_wr wr{};
  u32 slot = 0;
  std::vector<u8> bytes;
  std::optional<Fault> fault;
  std::optional<u16> status;
};

}  // namespace scripted

struct krp_rdma {
  scripted::Endpoint* endpoint = nullptr;
  krp_role host = KRP_ROLE_NONE;
  krp_rdma* peer = nullptr;
  krp_cm_state state{};
  bool failed = false;  // the queue pair is in the error state
  bool closed = false;
  bool armed = false;
  bool sending = false;  // a packet is on the wire
  bool loses_completions = false;
  bool fails_teardown = false;
  std::uint64_t acked_at = 0;
  std::uint64_t retired = 0;  // requests that have left `requests`
  std::deque<scripted::Request> requests;
  using Receives = std::deque<std::pair<u32, krp_wr>>;
  Receives receives;
  Receives shared_receives;
  Receives* srq = nullptr;  // if it takes its receives from those of another
  std::deque<scripted::Request> wire;
  std::uint64_t arrived = 0;  // requests that have left `wire`
  std::deque<krp_completion> cq;
  std::list<scripted::Buffer> buffers;

  Receives& receive_queue() { return srq ? *srq : receives; }
};

namespace scripted {

class Fabric {
 public:
  explicit Fabric(const Script& script) : script_(script), random_(script.seed) {}

  Outcome play();

  Scheduler& scheduler() { return scheduler_; }
  bool is_iwarp() const { return script_.iwarp; }
  u32 new_key() { return ++last_key_; }
  int stopped(const Endpoint& endpoint) const;

  Endpoint& add_endpoint(const krp_spec& spec);
  void start(Endpoint& endpoint);
  void expect(Endpoint& endpoint) { expected_[endpoint.token] = &endpoint; }
  void forget(const Endpoint& endpoint) { expected_.erase(endpoint.token); }

  krp_rdma& resolve(Endpoint& endpoint);
  void connect(krp_rdma& rdma, const krp_hello& hello);
  void accept(krp_rdma& rdma, const krp_hello& hello);
  void close(krp_rdma& rdma);
  // These return the verb's errno.
  int post_send(krp_rdma& rdma, u32 slot, const krp_wr& wr);
  static int post_recv(krp_rdma& rdma, u32 slot, const krp_wr& wr);

 private:
  struct Host {
    int stopped = 0;
    bool gone = false;  // its process or its device
    bool killed = false;
    std::uint64_t frozen_until = 0;
    std::map<Trigger, unsigned int> counts;
  };

  krp_spec parse(const std::string& options) const;
  Ending ending_of(krp_role host) const;
  std::optional<Fault> count(krp_role host, Trigger trigger);
  void strike(Fault fault, krp_role host);

  std::uint64_t latency();
  // Runs `arrival` at the other host, unless the cable is cut by then.
  void transmit(const std::function<void()>& arrival);
  void on_request(krp_rdma& client, const krp_hello& hello);
  void hang_up(krp_rdma& rdma);
  void send_next(krp_rdma& rdma);
  void arrive(krp_rdma& rdma);
  std::optional<u16> execute(krp_rdma& rdma, Request& request);
  void acknowledge(krp_rdma& rdma, std::uint64_t index, u16 status, std::uint64_t delay);
  void finish(krp_rdma& rdma, std::uint64_t index, u16 status);

  const Script& script_;
  Scheduler scheduler_;
  std::mt19937_64 random_;
  std::map<krp_role, Host> hosts_{{KRP_ROLE_CLIENT, {}}, {KRP_ROLE_SERVER, {}}};
  std::list<Endpoint> endpoints_;
  std::list<krp_rdma> conns_;
  std::map<std::uint64_t, Endpoint*> expected_;
  std::vector<u8> latest_payload_;
  bool listening_ = true;
  bool cable_is_cut_ = false;
  bool client_can_report_ = false;     // it has a control connection, and sent no result on it
  std::optional<u32> reported_round_;  // that of the client's latest result
  u32 last_key_ = 0;
  Outcome outcome_;
};

}  // namespace scripted
