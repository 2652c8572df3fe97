// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Other processes.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace krping {

struct Finished {
  int status = 0;      // 127 if there is no such program
  std::string output;  // both streams
};

// Runs a program from the system's own folders, without a shell and in the C locale.
Finished run_system_program(const std::string& name, std::vector<std::string> arguments);

// Runs `body` in a daemon, and returns its id once the body calls `ready`. An Error that the body
// throws before then is thrown here. The caller must have no other thread.
pid_t daemonize(const std::function<void(const std::function<void()>& ready)>& body);

}  // namespace krping
