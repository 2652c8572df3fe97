// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/sysfs.hpp"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "handle.hpp"
#include "output/text.hpp"

namespace krping {

std::string read_value(const std::string& path) {
  const Handle<std::FILE, std::fclose> file(std::fopen(path.c_str(), "re"));
  if (!file) return "";
  std::array<char, 4096> page{};
  return std::string(trim({page.data(), std::fread(page.data(), 1, page.size(), file.get())}));
}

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
