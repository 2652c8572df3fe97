// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory modes. A new one is a file in mode/ and a row in mode.cpp.
#pragma once

#include "engine/user/device.hpp"

namespace krping::user {

class Buffer;

// One buffer's registrations. See krp_buf_expose() and krp_buf_revoke().
class Keys {
 public:
  Keys() = default;
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;
  virtual ~Keys() = default;

  virtual void expose(std::uint64_t len, krp_use use) = 0;
  virtual void revoke(std::uint32_t gone) = 0;
};

// The `region` of a KRP_WR_BIND.
struct Binding {
  ibv_mw* window;
  ibv_mr* region;
};

// Throws if `device` cannot run the mode of `spec`.
void check_mode(const krp_spec& spec, const Device& device);
std::unique_ptr<Keys> make_keys(krp_mode mode, Buffer& buffer);

std::unique_ptr<Keys> make_mr_keys(Buffer& buffer);
std::unique_ptr<Keys> make_reg_mr_keys(Buffer& buffer);
std::unique_ptr<Keys> make_mw_keys(Buffer& buffer);
void check_mw(const krp_spec& spec, const Device& device);

}  // namespace krping::user
