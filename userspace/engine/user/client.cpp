// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A client, alone or with a server of its own.
#include <random>

#include "engine/user/end.hpp"
#include "engine/user/job.hpp"
#include "engine/user/listener.hpp"

namespace krping::user {
namespace {

class Client : public Job {
 public:
  Client(Registry& registry, const krp_spec& spec, OwnedPool pool)
      : Job(registry, spec),
        pool_(std::move(pool)),
        end_(std::make_unique<End>(registry.loop(), *pool_, result_, nullptr)) {
    end_->start([this] {
      end_.reset();
      finish();
    });
  }

  void stop() override {
    if (end_) end_->stop();
  }

 private:
  OwnedPool pool_;
  std::unique_ptr<End> end_;
};

// Its result is the client's.
class Loopback : public Job {
 public:
  Loopback(Registry& registry, const krp_spec& spec, OwnedPool pool)
      : Job(registry, spec), pool_(std::move(pool)), served_pool_(pool_->elsewhere()) {
    std::random_device random;
    token_ = std::uniform_int_distribution<std::uint64_t>(1)(random);
    krp_spec_split_loopback(&result_.spec, &served_.spec);
    listener_ = std::make_unique<Listener>(
        registry.loop(), served_.spec,
        Listener::Callbacks{[this](CmEvent& request) { return serve(request); },
                            [](const krp_failure&) { /* the client sees it too */ }});
    result_.spec.port = served_.spec.port = listener_->port();

    client_ = std::make_unique<End>(registry.loop(), *pool_, result_, nullptr);
    client_->hello.token = token_;
    client_->start([this] {
      stopped_ = client_->is_stopped();
      heard_ = krp_heard(client_.get(), KRP_MSG_RESULT);
      client_.reset();
      listener_->close();
      if (server_) server_->stop();
      settle();
    });
  }

  // The server hears of it from the client, as any other would.
  void stop() override {
    if (client_) client_->stop();
  }

 private:
  krp_hello_kind serve(CmEvent& request) {
    if (request.hello.token != token_ || server_ || served_.state != KRP_STATE_STARTING) {
      return KRP_HELLO_BUSY;
    }
    // This answer keeps the client from trying again.
    if (served_.failure.err != 0) return KRP_HELLO_DENIED;
    try {
      server_ = listener_->serve(request, *served_pool_, served_, [this] {
        server_.reset();
        settle();
      });
    } catch (const std::exception&) {
      served_.failure = current_failure();
      served_.failure.certainty = KRP_CERTAIN_CAUSE;
      return KRP_HELLO_DENIED;
    }
    return KRP_HELLO_ACCEPT;
  }

  void settle() {
    if (client_ || server_) return;
    if (!stopped_) krp_explain_loopback(&result_.failure, &served_.failure, heard_);
    finish();
  }

  OwnedPool pool_;
  OwnedPool served_pool_;  // so that the ends do not race for map_at=
  std::uint64_t token_;    // lets in no client but ours
  krp_result served_{};
  bool stopped_ = false;
  bool heard_ = false;  // the server's result
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<End> server_;
  std::unique_ptr<End> client_;
};

}  // namespace

std::shared_ptr<Job> start_client(Registry& registry, const krp_spec& spec, OwnedPool pool) {
  return std::make_shared<Client>(registry, spec, std::move(pool));
}

std::shared_ptr<Job> start_loopback(Registry& registry, const krp_spec& spec, OwnedPool pool) {
  return std::make_shared<Loopback>(registry, spec, std::move(pool));
}

}  // namespace krping::user
