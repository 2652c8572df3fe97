// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/end.hpp"

#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <array>

#include "engine/user/probe.hpp"

namespace krping::user {
namespace {

constexpr u64 kSpinNs = 250'000;
constexpr unsigned int kMostYieldingWaits = 255;
constexpr std::chrono::milliseconds kAtOnce(1);

int completion_fd(const krp_link& link) {
  return link.conn ? Connection::of(&link).completion_fd() : -1;
}

}  // namespace

End::End(Loop& loop, memory::Pool& pool, krp_result& outcome, Listener* listener)
    : krp_end{}, loop_(loop), pool_(pool), listener_(listener) {
  result = &outcome;
  engine = KRP_ENGINE_USER;
  probe_ops = &user::probe_ops();
}

End::~End() { join(); }

void End::join() {
  if (thread_.joinable()) thread_.join();
}

void End::start(std::function<void()> on_done) {
  thread_ = start_thread([this, on_done = std::move(on_done)] {
    krp_session(this);
    if (on_done) loop_.post(on_done);
  });
}

void End::stop() {
  stopped_ = true;
  wake();
  if (alarm_) alarm_->set(kAtOnce);
}

void End::hand_over(CmEvent& request) {
  waiting_ = std::make_unique<Connection>(*this, request);
  wake();
}

bool End::adopt(krp_link& link) {
  const auto held = loop_.lock();
  if (!waiting_) return false;
  waiting_.release()->attach(link);
  return true;
}

void End::sleep(std::uint64_t ns) {
  constexpr std::uint64_t kSecond = 1'000'000'000;
  const timespec limit{static_cast<time_t>(ns / kSecond), static_cast<long>(ns % kSecond)};
  std::array<pollfd, 3> fds{{{bell_.fd(), POLLIN, 0},
                             {completion_fd(first), POLLIN, 0},
                             {completion_fd(second), POLLIN, 0}}};
  if (ppoll(fds.data(), fds.size(), &limit, nullptr) <= 0) return;
  if (fds[0].revents != 0) bell_.reset();
  if (fds[1].revents != 0) Connection::of(&first).take_completion_event();
  if (fds[2].revents != 0) Connection::of(&second).take_completion_event();
}

// A software device's worker, or the other end, may be queued behind us. A yield costs as much as
// the transfer that is being timed, so waits yield at once only while spinning keeps failing.
void End::relax() {
  if (wait_began_ != worked_at) {
    wait_began_ = worked_at;
    if (yielding_waits_ > 0)
      yielding_waits_--;
    else
      backoff_ = 0;
  }
  if (yielding_waits_ == 0) {
    if (now - worked_at < kSpinNs) return;
    yielding_waits_ = backoff_ = std::min(2 * backoff_ + 1, kMostYieldingWaits);
  }
  sched_yield();
}

int End::interruptibly(const std::function<int()>& call) {
  auto held = loop_.lock();
  Alarm alarm(is_stopped() ? kAtOnce : std::chrono::milliseconds(krp_spec_timeout_ms(&spec())));
  alarm_ = &alarm;
  held.unlock();
  const int outcome = call();
  held.lock();
  alarm_ = nullptr;
  return outcome;
}

}  // namespace krping::user
