// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fmt/core.h>

#include "doctor/peer.hpp"
#include "engine/engines.hpp"
#include "run/follow.hpp"

namespace krping::doctor {
namespace {

// Several packets at any MTU, yet within the smallest usual limit on locked memory.
constexpr std::string_view kLarge = "size=16K,count=2";

std::string options_of(Leg leg, const Peer& peer, std::uint64_t port) {
  const std::string common = "validate,timeout=" + peer.timeout;
  if (leg == Leg::loopback)
    return fmt::format("loopback,addr={},{},{}", address_text(peer.path.source), kLarge, common);
  return fmt::format(
      "client,addr={},port={},{},{}", address_text(peer.path.target), port,
      leg == Leg::connect
          ? "size=64,count=2"
          : fmt::format("bw,op={},txdepth=1,{}", leg == Leg::outward ? "write" : "read", kLarge),
      common);
}

}  // namespace

std::vector<Trial> run_trials(krp_engine engine, const Peer& peer, const Watch& watch) {
  std::vector<Trial> trials;
  const std::unique_ptr<Engine> runner = make_engine(engine);
  const auto passes = [&](Leg leg, std::uint64_t port) {
    const Run run = follow(*runner, make_step(options_of(leg, peer, port), engine), watch);
    if (watch.interrupts.came())
      throw Error(ExitCode::cannot_run, "ECANCELED", "stopped before the trials were over",
                  "run it again and let it finish");
    trials.push_back({engine, leg, port, outcome_of(run)});
    return !trials.back().outcome.error;
  };
  passes(Leg::loopback, 0);
  for (const std::uint64_t port : peer.ports)
    if (passes(Leg::connect, port) && !trials.back().outcome.run.result.rping) {
      passes(Leg::outward, port);
      passes(Leg::inward, port);
    }
  return trials;
}

}  // namespace krping::doctor
