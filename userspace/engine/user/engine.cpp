// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The table of runs.
#include "engine/user/engine.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <deque>

#include "engine/user/affinity.hpp"
#include "engine/user/job.hpp"

namespace krping::user {
namespace {

// Of the finished runs that wait() has reported.
constexpr std::size_t kKept = 64;
// rdma-core leaves out each device that it has no descriptor for, and does not say why.
constexpr rlim_t kFewestDescriptors = 64;

// A client takes three descriptors, and the usual soft limit is only there for select().
void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  if (limit.rlim_max < kFewestDescriptors) {
    throw Error(ENOMEM, fmt::format("this process may open only {} files", limit.rlim_max),
                fmt::format("raise 'ulimit -n' to {} or more", kFewestDescriptors));
  }
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class UserEngine final : public Engine, Registry {
 public:
  ~UserEngine() override {
    if (!loop_) return;
    while (stop_all()) wait(std::chrono::seconds(1));
    const auto held = loop_->lock();
    jobs_.clear();
  }

  // A run lives as long as this process at most, so to detach is the caller's business.
  RunId start(const std::string& options, bool /*detached*/) override {
    krp_spec spec{};
    krp_failure failure{};
    if (krp_options_parse(&spec, options.data(), options.size(), KRP_ENGINE_USER, &failure) != 0) {
      throw Refusal(failure);
    }
    try {
      return start(spec);
    } catch (const std::exception&) {
      throw Refusal(current_failure());
    }
  }

  void stop(RunId id) override {
    const auto held = lock();
    if (Job& job = find(id); !job.is_finished()) job.stop();
  }

  Run get(RunId id) override {
    const auto held = lock();
    return find(id).snapshot();
  }

  std::vector<Run> list() override {
    const auto held = lock();
    std::vector<Run> runs;
    runs.reserve(jobs_.size());
    for (const auto& [id, job] : jobs_) runs.push_back(job->snapshot());
    return runs;
  }

  std::vector<RunId> wait(std::chrono::milliseconds limit) override {
    pollfd bell{bell_.fd(), POLLIN, 0};
    poll(&bell, 1, static_cast<int>(std::clamp<std::int64_t>(limit.count(), 0, INT_MAX)));
    const auto held = lock();
    bell_.reset();
    for (; reported_.size() > kKept; reported_.pop_front()) jobs_.erase(reported_.front());
    reported_.insert(reported_.end(), ended_.begin(), ended_.end());
    return std::exchange(ended_, {});
  }

 private:
  Loop& loop() override { return *loop_; }

  RunId add(std::shared_ptr<Job> job) override {
    job->id = ++last_id_;
    jobs_.emplace(last_id_, std::move(job));
    return last_id_;
  }

  void finished(RunId id) override {
    ended_.push_back(id);
    bell_.ring();
  }

  std::unique_lock<std::recursive_mutex> lock() {
    return loop_ ? loop_->lock() : std::unique_lock<std::recursive_mutex>();
  }

  RunId start(const krp_spec& spec) {
    check_affinity(spec);
    OwnedPool pool = make_pool(spec);
    if (!loop_) {
      raise_descriptor_limit();
      loop_ = std::make_unique<Loop>();
    }
    const auto held = lock();
    if (spec.role == KRP_ROLE_SERVER) return add(start_server(*this, spec, std::move(pool)));
    if (spec.role == KRP_ROLE_LOOPBACK) return add(start_loopback(*this, spec, std::move(pool)));
    return add(start_client(*this, spec, std::move(pool)));
  }

  Job& find(RunId id) {
    if (const auto found = jobs_.find(id); found != jobs_.end()) return *found->second;
    krp_failure failure{};
    krp_failure_set(&failure, -ENOENT, "a userspace run is known only to its own process",
                    "there is no run %u", id);
    throw Refusal(failure);
  }

  // Returns whether any was still live.
  bool stop_all() {
    const auto held = lock();
    bool live = false;
    for (const auto& [id, job] : jobs_) {
      if (job->is_finished()) continue;
      job->stop();
      live = true;
    }
    return live;
  }

  Bell bell_;
  std::unique_ptr<Loop> loop_;  // made by the first run; its lock guards what follows
  std::map<RunId, std::shared_ptr<Job>> jobs_;
  std::vector<RunId> ended_;
  std::deque<RunId> reported_;
  RunId last_id_ = 0;
};

}  // namespace
}  // namespace krping::user

std::unique_ptr<krping::Engine> krping::make_user_engine() {
  return std::make_unique<user::UserEngine>();
}
