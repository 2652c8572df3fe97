// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "output/shell.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "output/text.hpp"

namespace krping {
namespace {

bool is_plain(unsigned char c) {
  return std::isalnum(c) != 0 || std::string_view("_-./:,=+@").find(c) != std::string_view::npos;
}

bool is_visible(unsigned char c) { return c >= ' ' && c <= '~'; }

}  // namespace

std::string shell_word(std::string_view text) {
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  const bool visible = std::all_of(text.begin(), text.end(), is_visible);
  std::string word = visible ? "'" : "$'";
  for (const unsigned char c : text) {
    if (visible && c == '\'')
      word += "'\\''";
    else if (!visible && (!is_visible(c) || c == '\'' || c == '\\' || c == '!'))
      word += fmt::format("\\{:03o}", c);
    else
      word += static_cast<char>(c);
  }
  return word + "'";
}

std::string reproducer(const std::string& options, std::string_view engine) {
  // Whatever a file holds must stay one word, and never become a flag.
  return fmt::format("krpingctl run {}{}'{}'", engine == "user" ? "--engine user " : "",
                     options.starts_with('-') ? "-- " : "", join(split(options, '\''), R"('\'')"));
}

}  // namespace krping
