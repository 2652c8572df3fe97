// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// siw's rdma_connect() waits for TCP, for minutes if nothing answers. Only a signal ends that.
#pragma once

#include <chrono>
#include <ctime>

namespace krping::user {

// Interrupts the system calls of the thread that made it.
class Alarm {
 public:
  explicit Alarm(std::chrono::milliseconds delay);
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm();

  // From any thread. It then goes on ringing, in case the call has yet to begin.
  void set(std::chrono::milliseconds delay);

 private:
  timer_t timer_{};
};

}  // namespace krping::user
