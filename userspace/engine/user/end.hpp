// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One end of a run, and the thread that carries it out.
#pragma once

#include <atomic>

#include "engine/user/alarm.hpp"
#include "engine/user/connection.hpp"

namespace krping::user {

class Listener;

class End : public krp_end {
 public:
  // `outcome` holds the spec. `listener` is a server's.
  End(Loop& loop, memory::Pool& pool, krp_result& outcome, Listener* listener);
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End();

  static End& of(krp_end* end) { return *static_cast<End*>(end); }

  // With the loop's lock held. `on_done` runs in the loop, and may destroy the end.
  void start(std::function<void()> on_done);
  void stop();
  void hand_over(CmEvent& request);

  // From any thread.
  void join();
  void wake() const { bell_.ring(); }
  bool is_stopped() const { return stopped_.load(std::memory_order_relaxed); }
  const krp_spec& spec() const { return result->spec; }
  Loop& loop() const { return loop_; }
  memory::Pool& pool() const { return pool_; }
  Listener& listener() const { return *listener_; }

  // From its own thread.
  bool adopt(krp_link& link);
  void sleep(std::uint64_t ns);
  void relax();
  // A system call in `call` fails with EINTR on a stop, or after the run's timeout.
  int interruptibly(const std::function<int()>& call);

 private:
  Loop& loop_;
  memory::Pool& pool_;
  Listener* listener_;
  Bell bell_;
  std::atomic<bool> stopped_ = false;
  u64 wait_began_ = 0;
  unsigned int yielding_waits_ = 0;
  unsigned int backoff_ = 0;
  // Under the loop's lock.
  Alarm* alarm_ = nullptr;
  std::unique_ptr<Connection> waiting_;

  std::thread thread_;
};

}  // namespace krping::user
