// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/kernel/engine.hpp"

#include <fmt/format.h>

#include <set>
#include <system_error>

#include "engine/kernel/socket.hpp"
#include "error.hpp"
#include "uapi/krping_netlink.h"

namespace krping {
namespace {

void check(const Ack& ack, const Request& request) {
  if (ack.err == 0) return;
  const auto fail = [&](int err, const std::string& cause, const char* next) {
    throw Error(ExitCode::cannot_run, errno_name(err), cause, next);
  };
  const auto or_else = [&](const std::string& ours) {
    return ack.words.empty() ? ours : ack.words;
  };
  if (ack.err == EPERM)
    fail(EPERM, or_else("the kernel engine needs CAP_SYS_ADMIN on the host itself"),
         request.command == KRP_CMD_START
             ? "run this with sudo, or add --engine user, which needs no root"
             : "run this with sudo");
  // Netlink itself answers ENOENT, without words, once the family is gone.
  if (ack.err == ENOENT && ack.words.empty())
    fail(ESHUTDOWN, "the module was unloaded", "repeat the command, which loads it again");
  if (ack.err == ENOENT && request.id)
    fail(ENOENT, fmt::format("there is no run {}", *request.id),
         "take an id from krpingctl list; the numbers in /proc/krping are only positions");
  fail(ack.err, "the module refused: " + or_else(std::generic_category().message(ack.err)),
       "check that krpingctl and the module are of the same release");
}

void ask(Socket& socket, const Request& request,
         const std::function<void(const Attributes&)>& on_reply) {
  check(socket.exchange(request, on_reply), request);
}

class KernelEngine : public Engine {
 public:
  RunId start(const std::string& options, bool detached) override {
    const Request request{.command = KRP_CMD_START, .options = options, .detach = detached};
    RunId id = 0;
    std::optional<krp_failure> refusal;
    const Ack ack = owner_.exchange(request, [&](const Attributes& reply) {
      id = reply.u32(KRP_A_ID);
      if (!reply.has(KRP_A_ID)) refusal = decode_failure(reply.nest(KRP_A_FAILURE));
    });
    if (refusal) throw Refusal(*refusal);
    check(ack, request);
    ours_.insert(id);
    return id;
  }

  void stop(RunId id) override {
    ask(queries_, {.command = KRP_CMD_STOP, .id = id}, [](const Attributes&) {});
  }

  Run get(RunId id) override {
    Run run;
    ask(queries_, {.command = KRP_CMD_GET, .id = id},
        [&](const Attributes& reply) { run = decode_run(reply); });
    return run;
  }

  std::vector<Run> list() override {
    std::vector<Run> runs;
    ask(queries_, {.command = KRP_CMD_GET, .dump = true},
        [&](const Attributes& reply) { runs.push_back(decode_run(reply)); });
    return runs;
  }

  std::vector<RunId> wait(std::chrono::milliseconds limit) override {
    Socket::Events events = owner_.take_events(limit);
    if (events.lost)
      for (const Run& run : list())
        if (run.result.state == KRP_STATE_FINISHED &&
            (ours_.contains(run.id) || ours_.contains(run.parent)))
          events.ended.push_back(run.id);
    std::erase_if(events.ended, [&](RunId id) { return !reported_.insert(id).second; });
    for (const RunId id : events.ended) ours_.erase(id);
    while (reported_.size() > kRemembered) reported_.erase(reported_.begin());
    return events.ended;
  }

 private:
  // More than the finished runs that the module keeps.
  static constexpr std::size_t kRemembered = 4096;

  // Our runs die with `owner_`. Their events can fill it, which must not cost us a reply.
  Socket owner_;
  Socket queries_;
  std::set<RunId> ours_;
  std::set<RunId> reported_;
};

}  // namespace

std::unique_ptr<Engine> make_kernel_engine() { return std::make_unique<KernelEngine>(); }

std::vector<KernelPort> kernel_ports() {
  Socket socket;
  std::vector<KernelPort> ports;
  ask(socket, {.command = KRP_CMD_DEVICES, .dump = true}, [&](const Attributes& reply) {
    for (const Attributes& device : reply.nests(KRP_A_DEVICE)) ports.push_back(decode_port(device));
  });
  return ports;
}

}  // namespace krping
