// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/user/mode.hpp"

#include <algorithm>
#include <array>

namespace krping::user {
namespace {

struct Mode {
  krp_mode id;
  std::unique_ptr<Keys> (*make_keys)(Buffer& buffer);
  void (*check)(const krp_spec& spec, const Device& device);
};

constexpr std::array kModes{
    Mode{KRP_MODE_MR, make_mr_keys, nullptr},
    Mode{KRP_MODE_REG_MR, make_reg_mr_keys, nullptr},
    Mode{KRP_MODE_MW, make_mw_keys, check_mw},
};

const Mode& find_mode(unsigned int id) {
  const auto* mode = std::ranges::find(kModes, id, &Mode::id);
  if (mode == kModes.end()) {
    throw Error(EOPNOTSUPP, "the userspace engine has no such mode", "use mem_mode=mr");
  }
  return *mode;
}

}  // namespace

void check_mode(const krp_spec& spec, const Device& device) {
  if (const auto check = find_mode(spec.mode).check) check(spec, device);
}

std::unique_ptr<Keys> make_keys(krp_mode mode, Buffer& buffer) {
  return find_mode(mode).make_keys(buffer);
}

}  // namespace krping::user
