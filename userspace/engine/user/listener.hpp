// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A server's port: admits clients, and hands each data connection to the end that expects it.
#pragma once

#include "engine/user/loop.hpp"
#include "memory/memory.hpp"

namespace krping::user {

class End;

// Call it with the loop's lock held, but for expect() and connected().
class Listener final : Handler {
 public:
  struct Callbacks {
    // Takes the request of an admitted client, or returns the reason to give it.
    std::function<krp_hello_kind(CmEvent& request)> on_client;
    // No client came within wait=, or the device has gone. The port is closed by then.
    std::function<void(const krp_failure& why)> on_failure;
  };

  // Port 0 takes a free one.
  Listener(Loop& loop, const krp_spec& spec, Callbacks callbacks);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  std::uint16_t port() const;
  // The id, if its address ties it to one device.
  const rdma_cm_id* bound_id() const;
  void close();
  // wait= counts from when the server last had nothing to do.
  void set_idle(bool idle);
  // Starts an end for the client of `request`. See End::start().
  std::unique_ptr<End> serve(CmEvent& request, memory::Pool& pool, krp_result& result,
                             std::function<void()> on_done);

  void expect(End& end);
  void connected(End& end);

 private:
  void on_cm_event(CmEvent& event) override;
  void on_request(CmEvent& request);
  int try_listen(const krp_addr& addr);
  void listen(const krp_addr& addr);
  void make_timer();
  void fail(const Error& error);

  Loop& loop_;
  const krp_spec spec_;
  const Callbacks callbacks_;
  std::vector<CmId> ids_;
  std::map<std::uint64_t, End*> expected_;
  Fd timer_;
  Loop::Watch timer_watch_;
};

}  // namespace krping::user
