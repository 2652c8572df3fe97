// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <array>
#include <csignal>

namespace krping {

// While one lives, INT, TERM and HUP ask for an orderly end in place of killing the process.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  bool came() const;

 private:
  std::array<struct sigaction, 3> before_{};
};

}  // namespace krping
