// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Servers, for one client or for many.
#include <set>

#include "engine/user/end.hpp"
#include "engine/user/job.hpp"
#include "engine/user/listener.hpp"

namespace krping::user {
namespace {

// A server on every address starts if its memory suits one device. Clients of the rest are told.
const char* try_any_device(memory::Pool& pool) {
  const Handle<ibv_context*, rdma_free_devices> devices(rdma_get_devices(nullptr));
  std::exception_ptr first_failure;
  for (ibv_context** device = devices.get(); device && *device; device++) {
    try {
      return memory::try_registration(pool, *device, 1);
    } catch (const Error&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  if (first_failure) std::rethrow_exception(first_failure);
  throw Error(ENODEV, "libibverbs finds no RDMA device", kNextDoctor);
}

class Server : public Job {
 protected:
  Server(Registry& registry, const krp_spec& spec, OwnedPool pool)
      : Job(registry, spec),
        pool_(std::move(pool)),
        listener_(registry.loop(), spec,
                  {[this](CmEvent& request) { return serve(request); },
                   [this](const krp_failure& why) { give_up(why); }}) {
    const rdma_cm_id* bound = listener_.bound_id();
    if (bound && spec.mode != KRP_MODE_NONE) check_mode(spec, query_device(*bound));
    if (spec.memory[0] != '\0' || spec.map_at != 0) {
      tried_path_ =
          bound ? memory::try_registration(*pool_, bound->verbs, 1) : try_any_device(*pool_);
    }
    krp_set_state(&result_, KRP_STATE_LISTENING);
  }

  virtual krp_hello_kind serve(CmEvent& request) = 0;
  virtual void give_up(const krp_failure& why) = 0;

  void record(const krp_failure& why) {
    result_.failure = why;
    result_.failure.end = KRP_ROLE_SERVER;
    snprintf(result_.failure.step, sizeof(result_.failure.step), "waiting for a client");
  }

  OwnedPool pool_;
  Listener listener_;
};

class OneShot : public Server {
 public:
  OneShot(Registry& registry, const krp_spec& spec, OwnedPool pool)
      : Server(registry, spec, std::move(pool)) {}

  void stop() override {
    if (end_) return end_->stop();
    krp_failure why{};
    krp_failure_set(&why, -ECANCELED, "start the server again, and then the client",
                    "stopped before a client came");
    result_.stopped = true;
    give_up(why);
  }

 private:
  krp_hello_kind serve(CmEvent& request) override {
    if (end_) return KRP_HELLO_BUSY;
    end_ = listener_.serve(request, *pool_, result_, [this] {
      end_.reset();
      finish();
    });
    return KRP_HELLO_ACCEPT;
  }

  void give_up(const krp_failure& why) override {
    if (end_) return;
    listener_.close();
    record(why);
    finish();
  }

  std::unique_ptr<End> end_;
};

// One client of a persistent server.
class Visit : public Job {
 public:
  using OnDone = std::function<void(Visit& visit, bool passed)>;

  Visit(Registry& registry, const krp_spec& spec, memory::Pool& pool, Listener& listener,
        CmEvent& request, OnDone on_done)
      : Job(registry, spec) {
    end_ = listener.serve(request, pool, result_, [this, on_done = std::move(on_done)] {
      end_.reset();
      finish();
      on_done(*this, result_.failure.err == 0);
    });
  }

  void stop() override {
    if (end_) end_->stop();
  }

 private:
  std::unique_ptr<End> end_;
};

class Persistent : public Server {
 public:
  Persistent(Registry& registry, const krp_spec& spec, OwnedPool pool)
      : Server(registry, spec, std::move(pool)) {}

  void stop() override {
    result_.stopped = true;
    wind_down();
  }

 private:
  krp_hello_kind serve(CmEvent& request) override {
    if (visits_.size() >= spec_.max_clients) return KRP_HELLO_BUSY;
    auto visit = std::make_shared<Visit>(registry_, spec_, *pool_, listener_, request,
                                         [this](Visit& done, bool passed) { count(done, passed); });
    visit->parent = id;
    visits_.insert(visit.get());
    registry_.add(std::move(visit));
    return KRP_HELLO_ACCEPT;
  }

  void count(Visit& visit, bool passed) {
    visits_.erase(&visit);
    result_.local.counter[KRP_CNT_CLIENTS]++;
    result_.local.counter[KRP_CNT_BAD_CLIENTS] += passed ? 0 : 1;
    listener_.set_idle(visits_.empty());
    settle();
  }

  void give_up(const krp_failure& why) override {
    record(why);
    wind_down();
  }

  void wind_down() {
    if (std::exchange(ending_, true)) return;
    listener_.close();
    for (Visit* visit : visits_) visit->stop();
    settle();
  }

  void settle() {
    if (!ending_ || !visits_.empty()) return;
    result_.local.counter[KRP_CNT_ELAPSED_NS] = krp_now() - began_;
    finish();
  }

  std::set<Visit*> visits_;
  const std::uint64_t began_ = krp_now();
  bool ending_ = false;
};

}  // namespace

std::shared_ptr<Job> start_server(Registry& registry, const krp_spec& spec, OwnedPool pool) {
  if ((spec.flags & KRP_F_PERSIST) != 0)
    return std::make_shared<Persistent>(registry, spec, std::move(pool));
  return std::make_shared<OneShot>(registry, spec, std::move(pool));
}

}  // namespace krping::user
