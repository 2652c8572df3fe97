// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A run, from its start until the engine forgets it.
#pragma once

#include "engine/engine.hpp"
#include "engine/user/loop.hpp"
#include "memory/memory.hpp"

namespace krping::user {

class Job;

// The engine, as its jobs see it.
class Registry {
 public:
  virtual Loop& loop() = 0;
  virtual RunId add(std::shared_ptr<Job> job) = 0;
  virtual void finished(RunId id) = 0;

 protected:
  ~Registry() = default;
};

// Starts as it is made. All of it runs with the loop's lock held.
class Job {
 public:
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual void stop() = 0;
  Run snapshot() const;
  bool is_finished() const { return state() == KRP_STATE_FINISHED; }

  RunId id = 0;
  RunId parent = 0;

 protected:
  Job(Registry& registry, const krp_spec& spec);
  // Once no thread of its own is left.
  void finish();

  Registry& registry_;
  const krp_spec spec_;  // as it was asked for
  krp_result result_{};
  const char* tried_path_ = "";  // by which a server's memory registered at its start

 private:
  std::uint32_t state() const { return __atomic_load_n(&result_.state, __ATOMIC_ACQUIRE); }
};

using OwnedPool = std::unique_ptr<memory::Pool>;

OwnedPool make_pool(const krp_spec& spec);

std::shared_ptr<Job> start_client(Registry& registry, const krp_spec& spec, OwnedPool pool);
std::shared_ptr<Job> start_loopback(Registry& registry, const krp_spec& spec, OwnedPool pool);
std::shared_ptr<Job> start_server(Registry& registry, const krp_spec& spec, OwnedPool pool);

}  // namespace krping::user
