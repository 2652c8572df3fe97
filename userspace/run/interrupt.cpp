// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/interrupt.hpp"

#include <atomic>

namespace krping {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};

std::atomic<bool> interrupted;

}  // namespace

Interrupts::Interrupts() {
  interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;  // writes go on; waits with a time limit still end early
  for (std::size_t i = 0; i < kSignals.size(); i++) {
    sigaction(kSignals[i], nullptr, &before_[i]);
    const bool under_nohup = kSignals[i] == SIGHUP && before_[i].sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(kSignals[i], &action, nullptr);
  }
}

Interrupts::~Interrupts() {
  for (std::size_t i = 0; i < kSignals.size(); i++) sigaction(kSignals[i], &before_[i], nullptr);
}

bool Interrupts::came() const { return interrupted; }

}  // namespace krping
