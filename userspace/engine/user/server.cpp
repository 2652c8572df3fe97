// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Servers, for one client or for many.
#include <set>

#include "engine/user/end.hpp"
#include "engine/user/job.hpp"
#include "engine/user/listener.hpp"

namespace krping::user {
namespace {

class Server : public Job {
 protected:
  Server(Registry& registry, const krp_spec& spec)
      : Job(registry, spec),
        pool_(make_pool(spec)),
        listener_(registry.loop(), spec,
                  {[this](CmEvent& request) { return serve(request); },
                   [this](const krp_failure& why) { give_up(why); }}) {
    if (const rdma_cm_id* bound = listener_.bound_id()) {
      const Device device = query_device(*bound);
      if (spec.mode != KRP_MODE_NONE) check_mode(spec, device);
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

  std::unique_ptr<memory::Pool> pool_;
  Listener listener_;
};

std::unique_ptr<End> start_end(Loop& loop, memory::Pool& pool, krp_result& result,
                               Listener& listener, CmEvent& request,
                               std::function<void()> on_done) {
  auto end = std::make_unique<End>(loop, pool, result, &listener);
  end->hello = request.hello;
  end->hand_over(request);
  end->start(std::move(on_done));
  return end;
}

class OneShot : public Server {
 public:
  OneShot(Registry& registry, const krp_spec& spec) : Server(registry, spec) {}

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
    end_ = start_end(registry_.loop(), *pool_, result_, listener_, request, [this] {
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
    end_ = start_end(registry.loop(), pool, result_, listener, request,
                     [this, on_done = std::move(on_done)] {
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
  Persistent(Registry& registry, const krp_spec& spec) : Server(registry, spec) {}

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
    if (ending_ && visits_.empty()) finish();
  }

  void give_up(const krp_failure& why) override {
    record(why);
    wind_down();
  }

  void wind_down() {
    if (std::exchange(ending_, true)) return;
    listener_.close();
    for (Visit* visit : visits_) visit->stop();
    if (visits_.empty()) finish();
  }

  std::set<Visit*> visits_;
  bool ending_ = false;
};

}  // namespace

std::shared_ptr<Job> start_server(Registry& registry, const krp_spec& spec) {
  if ((spec.flags & KRP_F_PERSIST) != 0) return std::make_shared<Persistent>(registry, spec);
  return std::make_shared<OneShot>(registry, spec);
}

}  // namespace krping::user
