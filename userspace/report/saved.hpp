// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reads what --json printed, as people save it.
#pragma once

#include <span>

#include "report/node.hpp"

namespace krping::report {

class Saved {
 public:
  // Throws a usage error that names the place, unless `bytes` are a result of a known schema.
  Saved(std::string name, std::string_view bytes);

  const std::string& name() const { return name_; }
  Node root() const;
  Node operator[](std::string_view key) const { return root()[key]; }
  std::string command() const { return root()["command"].text_or(); }

 private:
  std::string name_;
  Value value_;
};

using Results = std::span<const Saved>;

// "-" is standard input.
Saved load(const std::string& path);

}  // namespace krping::report
