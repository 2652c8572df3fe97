// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "input.hpp"

#include <array>
#include <cerrno>
#include <cstdio>

#include "error.hpp"
#include "handle.hpp"
#include "output/text.hpp"

namespace krping {

std::string read_input(const std::string& path, std::size_t most, const std::string& next) {
  const bool piped = path == "-";
  const Handle<std::FILE, std::fclose> opened(piped ? nullptr : std::fopen(path.c_str(), "re"));
  std::FILE* file = piped ? stdin : opened.get();
  std::string bytes;
  std::array<char, 65536> buffer{};
  while (file && !std::feof(file) && !std::ferror(file) && bytes.size() <= most)
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file));
  if (!file || std::ferror(file)) {
    const int err = errno;
    Error error = system_error(err, "cannot read " + in_quotes(path), next);
    error.exit = ExitCode::usage;
    throw Error(error);
  }
  return bytes;
}

}  // namespace krping
