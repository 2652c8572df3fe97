// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/sysfs.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>
#include "handle.hpp"
#include "host/fd.hpp"
#include "output/text.hpp"

namespace krping {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string read_file(const std::string& path, std::size_t limit) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  return Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read_all(limit);
}

std::string read_value(const std::string& path) { return std::string(trim(read_file(path, 4096))); }

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  const Handle<DIR, closedir> folder(opendir(path.c_str()));
  for (const dirent* entry; folder && (entry = readdir(folder.get()));)
    if (std::strcmp(entry->d_name, ".") != 0 && std::strcmp(entry->d_name, "..") != 0)
      names.emplace_back(entry->d_name);
  std::sort(names.begin(), names.end(),
            [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return names;
}

std::string link_name(const std::string& path) {
  std::array<char, 4096> target{};
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return length < 0 ? "" : split({target.data(), static_cast<std::size_t>(length)}, '/').back();
}

}  // namespace krping
