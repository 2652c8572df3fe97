// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A file that a flag names for the tool to write.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"
#include "host/fd.hpp"

namespace krping {

class OutputFile {
 public:
  // Opens or creates it, and leaves what it holds. Throws a usage error for a saved result, and for
  // standard output's file or one of the command's `other_files`, where "-" is standard input.
  OutputFile(std::string flag, std::string path, const std::vector<std::string>& other_files);

  // What a pipe or a terminal has been given cannot be replaced.
  bool is_regular() const;
  // What these two write is on the disk when they return.
  void replace(std::string_view text) const;
  void append(std::string_view text) const;
  // A new file survives a panic only after this.
  void sync_folder() const;

 private:
  Error cannot_write() const;

  std::string flag_;
  std::string path_;
  Fd fd_;
};

}  // namespace krping
