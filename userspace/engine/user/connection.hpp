// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One id and its queues: what portable code knows as a link's `conn`.
#pragma once

#include <atomic>
#include <vector>

#include "engine/user/buffer.hpp"
#include "engine/user/loop.hpp"

struct krp_conn {};

namespace krping::user {

// A failed completion's opcode cannot be trusted, so its id tells the queue.
constexpr std::uint64_t kReceive = std::uint64_t{1} << 32;

class End;

// The end's thread owns it. The loop's only reports events.
class Connection final : public krp_conn, Handler {
 public:
  // A client's, which begins to resolve the address.
  Connection(End& end, int address_ms);
  // A server's, which takes the id from `request`.
  Connection(End& end, CmEvent& request);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection();

  static Connection& of(const krp_link* link) { return *static_cast<Connection*>(link->conn); }

  void attach(krp_link& link);
  void describe();
  void create();
  // A probe calls this in place of create(), on its own queues. Null, with errno, if it is refused.
  ibv_qp* try_create_qp(ibv_pd* pd, ibv_qp_init_attr& attr);
  void connect(const krp_wire_hello& hello);
  void accept(const krp_wire_hello* hello);
  const Status& status();
  Buffer& add_buffer(std::uint64_t size, unsigned int uses);

  const Device& device() const { return device_; }
  ibv_pd* pd() const { return pd_.get(); }

  // In queues.cpp.
  int post_send();
  int post_recv();
  int poll(krp_completion* done);
  bool arm();
  int completion_fd() const { return channel_ ? channel_->fd : -1; }
  void take_completion_event();

 private:
  void on_cm_event(CmEvent& event) override;
  void on_device_event(ibv_event_type type) override;
  void advance(krp_phase phase, int detail);
  void announce();
  void detach();
  bool is_first() const;
  void create_qp();
  rdma_conn_param parameters(const krp_wire_hello* hello) const;

  End& end_;
  krp_link* link_ = nullptr;
  std::mutex status_mutex_;
  Status status_{};
  std::atomic<bool> has_news_ = false;
  Status known_{};  // the end's copy
  std::uint8_t peer_reads_in_ = UINT8_MAX;
  std::uint8_t peer_reads_out_ = UINT8_MAX;
  bool path_known_ = false;
  bool armed_ = false;
  Device device_;

  CmId id_;
  Loop::Watch device_watch_;
  memory::Pd pd_;
  CompChannel channel_;
  Cq cq_;
  Qp qp_;
  // These go first: rxe will not destroy a queue pair to which a window is bound.
  Arena messages_;
  Arena payload_;
  std::vector<std::unique_ptr<Buffer>> buffers_;

  // Room for one chain of requests.
  std::vector<ibv_send_wr> sends_;
  std::vector<ibv_recv_wr> receives_;
  std::vector<ibv_sge> sges_;
};

}  // namespace krping::user
