// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/command.hpp"

// In the order of the help. A row NAME stands for `Command NAME_command()`.
// clang-format off
#define KRPING_COMMANDS(ROW) \
  ROW(serve) \
  ROW(ping) \
  ROW(bw) \
  ROW(lat) \
  ROW(reg) \
  ROW(run) \
  ROW(check) \
  ROW(doctor) \
  ROW(fleet) \
  ROW(devices) \
  ROW(list) \
  ROW(stop) \
  ROW(compare) \
  ROW(report) \
  /* more go above this line */
// clang-format on

namespace krping {

#define KRPING_DECLARE(name) Command name##_command();
KRPING_COMMANDS(KRPING_DECLARE)

const std::vector<Command>& commands() {
#define KRPING_CALL(name) name##_command(),
  static const std::vector<Command> all{KRPING_COMMANDS(KRPING_CALL)};
  return all;
}

}  // namespace krping
