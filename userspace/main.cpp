// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <csignal>

#include "cli/program.hpp"
#include "doctor/advice.hpp"

int main(int argc, char** argv) {
  // A closed pipe is reported like any other failed write, after the runs are stopped.
  std::signal(SIGPIPE, SIG_IGN);
  return static_cast<int>(krping::run_program(krping::commands(),
                                              {argv + (argc > 0 ? 1 : 0), argv + argc},
                                              krping::standard_streams(), krping::doctor::advise));
}
