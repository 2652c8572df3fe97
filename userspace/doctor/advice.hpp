// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The doctor's part in the failures of other commands.
#pragma once

#include "cli/command.hpp"
#include "doctor/facts.hpp"
#include "doctor/finding.hpp"

namespace krping::doctor {

// What a failed command was using, as far as its arguments tell.
struct Attempt {
  bool user_engine = false;
  std::string device;
  std::optional<Path> path;
};

struct Destination {
  krp_addr address{};
  bool is_own = false;  // a server or a loopback run was to listen on it
};

// Pure: the address that a command names, if the kernel's route to it is the one that was used.
std::optional<Destination> destination_of(const Command& command, const Arguments& args);

// Pure: the finding that explains a failure to run, if one does.
std::optional<Finding> explain(const Facts& facts, const Attempt& attempt, const Error& error);

// Examines this host, and puts such a finding in place of the error's next step.
void advise(const Command& command, const Arguments& args, Error& error);

}  // namespace krping::doctor
