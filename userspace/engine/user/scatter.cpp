// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/scatter.hpp"

#include <strings.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace krping::user {
namespace {

// The provider reads this variable each time it makes a queue pair, so nothing has to link to it.
// setenv() is not safe among threads. Hence the variable is our own string, put into the
// environment before main(), and only its last character changes.
class ScatterVariable {
 public:
  ScatterVariable() noexcept {
    const char* given = std::getenv("MLX5_SCATTER_TO_CQE");
    if (!given || std::strcmp(given, "0") != 0) putenv(text_.data());
  }

  void set(bool on) { text_[text_.size() - 2] = on ? '1' : '0'; }

 private:
  std::array<char, 22> text_{"MLX5_SCATTER_TO_CQE=1"};
};

ScatterVariable scatter_variable;
std::mutex scatter_mutex;

}  // namespace

bool may_scatter_to_cqe(const krp_spec& spec) {
  return spec.test != KRP_TEST_PROBE &&
         (spec.memory[0] == '\0' || strcasecmp(spec.memory, "heap") == 0);
}

ScatterToCqe::ScatterToCqe(bool allowed) : held_(scatter_mutex) { scatter_variable.set(allowed); }

}  // namespace krping::user
