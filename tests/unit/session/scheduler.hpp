// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Threads that run one at a time on a fake clock, so that a race comes out the same every time.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <list>
#include <map>
#include <mutex>
#include <thread>

namespace scripted {

// Times are in nanoseconds.
constexpr std::uint64_t kUs = 1000;
constexpr std::uint64_t kMs = 1000 * kUs;
constexpr std::uint64_t kSecond = 1000 * kMs;

class Scheduler {
 public:
  struct Task {
    std::thread thread;
    std::uint64_t sleeps_until = 0;
    std::uint64_t frozen_until = 0;
    bool woken = false;  // which ends its current sleep, or else its next
    bool done = false;
  };

  // Reading the clock takes time, so that no two readings are equal.
  std::uint64_t now() { return now_ += 50; }
  void at(std::uint64_t time, std::function<void()> event) {
    events_.emplace(time, std::move(event));
  }
  void after(std::uint64_t delay, std::function<void()> event) {
    at(now_ + delay, std::move(event));
  }

  Task& spawn(const std::function<void()>& body) {
    Task& task = tasks_.emplace_back();
    task.thread = std::thread([this, &task, body] {
      await_turn(&task);
      body();
      task.done = true;
      pass_turn();
    });
    return task;
  }

  // From a task. The clock moves on only while every task sleeps.
  void sleep(std::uint64_t ns) {
    Task* self = running_;
    self->sleeps_until = now_ + ns;
    pass_turn();
    await_turn(self);
    self->woken = false;
  }

  // Returns once every task has ended and every event has happened.
  void run() {
    pass_turn();
    await_turn(nullptr);
    for (Task& task : tasks_) task.thread.join();
  }

 private:
  static constexpr std::uint64_t kHang = 300 * kSecond;

  static std::uint64_t due(const Task& task) {
    if (task.done) return UINT64_MAX;
    return std::max(task.woken ? 0 : task.sleeps_until, task.frozen_until);
  }

  // Plays the events that come before the next task is due, and returns that task.
  Task* next_task() {
    for (;;) {
      const auto task = std::ranges::min_element(tasks_, {}, due);
      const std::uint64_t time = task == tasks_.end() ? UINT64_MAX : std::max(due(*task), now_);
      if (events_.empty() || events_.begin()->first > time) {
        if (time == UINT64_MAX) return nullptr;
        now_ = time;
        return &*task;
      }
      const auto event = events_.extract(events_.begin());
      now_ = std::max(now_, event.key());
      event.mapped()();
    }
  }

  void pass_turn() {
    Task* next = next_task();
    if (now_ > kHang) {
      // A thread that is inside C code cannot be unwound.
      std::cerr << "a scripted run never ends\n";
      std::abort();
    }
    if (next == running_) return;
    const std::lock_guard held(mutex_);
    running_ = next;
    turn_.notify_all();
  }

  void await_turn(const Task* self) {
    std::unique_lock held(mutex_);
    turn_.wait(held, [&] { return running_ == self; });
  }

  std::uint64_t now_ = 0;
  std::multimap<std::uint64_t, std::function<void()>> events_;
  std::list<Task> tasks_;
  Task* running_ = nullptr;  // null is the caller of run()
  std::mutex mutex_;
  std::condition_variable turn_;
};

}  // namespace scripted
