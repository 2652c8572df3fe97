// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/alarm.hpp"

#include <csignal>

#include "engine/user/base.hpp"

namespace krping::user {
namespace {

void mask_signal(int how) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGRTMIN);
  pthread_sigmask(how, &set, nullptr);
}

timespec to_timespec(std::chrono::milliseconds time) {
  return {time.count() / 1000, time.count() % 1000 * 1'000'000};
}

}  // namespace

Alarm::Alarm(std::chrono::milliseconds delay) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGRTMIN, &action, nullptr);

  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event._sigev_un._tid = gettid();  // glibc has no sigev_notify_thread_id before 2.41
  if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) throw call_failed("make a timer");
  mask_signal(SIG_UNBLOCK);
  set(delay);
}

Alarm::~Alarm() {
  timer_delete(timer_);
  mask_signal(SIG_BLOCK);
}

void Alarm::set(std::chrono::milliseconds delay) {
  const itimerspec times{to_timespec(std::chrono::milliseconds(50)), to_timespec(delay)};
  timer_settime(timer_, 0, &times, nullptr);
}

}  // namespace krping::user
