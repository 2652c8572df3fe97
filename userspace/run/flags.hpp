// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The flags that stand for options of the option string, and the string that they build.
#pragma once

#include <span>

#include "cli/command.hpp"
#include "run/route.hpp"

namespace krping {

// The commands that take a flag.
enum Takers : unsigned {
  kPing = 1U << KRP_TEST_PING,
  kBw = 1U << KRP_TEST_BW,
  kLat = 1U << KRP_TEST_LAT,
  kReg = 1U << KRP_TEST_REG,
  kClients = kPing | kBw | kLat | kReg,
  kServe = 1U << KRP_NUM_TESTS,
};

struct OptionFlag {
  const char* name;
  const char* option;
  const char* value;
  unsigned takers;
  const char* help;
  bool is_list = false;  // may repeat, or hold commas: each item becomes an option
};

std::span<const OptionFlag> option_flags();
std::vector<Flag> flags_for(unsigned taker);

class OptionString {
 public:
  explicit OptionString(std::string role) : text_(std::move(role)) {}

  void add(std::string_view word);
  // Throws a usage error for a value that would be read as more than one.
  void add(std::string_view option, std::string_view value);
  void add(const Route& route);
  // All that `args` has of option_flags().
  void add(const Arguments& args);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// The engines advise in options ("raise wait="). This says the same in flags ("raise --wait").
Error in_flags(const Error& error, bool for_server);

}  // namespace krping
