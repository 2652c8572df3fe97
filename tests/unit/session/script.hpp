// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Plays both ends of a run on an in-memory engine, with the faults that a script names.
#pragma once

#include <string>
#include <vector>

#include "base/portable.hpp"
#include "session/scheduler.hpp"
#include "uapi/krping_wire.h"

struct krp_engine_ops;

namespace scripted {

enum class Fault {
  // These strike one request. The property test draws from corrupt_data to cut_cable.
  swap_data,        // it carries the bytes of the transfer before it
  lose_receive,     // a SEND arrives, and its receive never completes
  fail_teardown,    // its queue pair is not flushed when it is destroyed
  lose_completion,  // of this request alone
  repeat_send,
  drop_update,  // an atomic fetches its value, and leaves it as it was
  drop_imm,
  swap_imm,  // the bytes of its immediate data
  lack_opcode,
  corrupt_data,
  drop_data,  // the request completes, and no byte arrives
  bad_lkey,
  bad_rkey,
  refuse_post,
  delay,             // it arrives a second late, with all that is behind it
  lose_completions,  // of this request, and of all that follow it on its send queue
  // These strike a host.
  stop,
  unload,
  kill,
  freeze,  // its threads, for a minute; its device goes on
  pause,   // the same for 0.4 s
  remove_device,
  cut_cable,
  recover,  // the cable is back, and a new server listens
};

// What a host has to do `count` times before the fault strikes it.
enum class Trigger { transfer, capsule, request, result, millisecond };

struct Injection {
  Fault fault;
  krp_role host;
  Trigger trigger;
  unsigned int count = 1;
};

struct Script {
  std::string options;  // the client's, without its role and address
  std::vector<Injection> injections;
  bool iwarp = false;
  std::uint64_t jitter = 0;      // the most that a packet is delayed by
  std::uint64_t seed = 0;        // of those delays
  bool rping = false;            // no hello arrives, so each end takes the other for rping
  std::uint64_t listens_at = 0;  // before this time, the server refuses
  const krp_engine_ops* engine = nullptr;  // one that wraps kEngine
};

// Where a worker reports its buffers: worker 1's are the lowest, and worker 2's the highest.
constexpr std::uint64_t dma_address_of(unsigned int worker) {
  return (std::uint64_t{worker == 0 ? 3U : 2 * worker} << 32) + 0x1000;
}

struct Ending {
  bool began = false;  // a server that no client reaches has no result
  bool killed = false;
  int stopped_by = 0;  // the errno of a stop or an unload that struck its host
  krp_failure failure{};
  std::uint64_t messages = 0;
  std::uint64_t time = 0;
  std::uint64_t dma_first = 0;
  std::uint64_t dma_last = 0;
  std::vector<std::uint64_t> counter;
  std::uint64_t idle_turns = 0;
  std::uint64_t samples = 0;
  std::uint64_t mean_ns = 0;

  bool passed() const { return began && !killed && failure.err == 0; }
  // "pass", "killed", "none", or the reason's name.
  std::string verdict() const;
};

struct Outcome {
  Ending client;
  Ending server;
  krp_spec spec{};              // the client's
  std::uint64_t delivered = 0;  // bytes of payload that arrived intact
  std::vector<Fault> struck;
  std::uint64_t struck_at = 0;  // the time of the last of those
  // The client sent no result in its last round, because it was stopped or unloaded before that
  // round had a control connection, and after any earlier round's result had been posted.
  bool stopped_unconnected = false;
};

Outcome play(const Script& script);
// For the trace of a test that fails.
std::string describe(const Script& script, const Outcome& outcome);

}  // namespace scripted
