// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "doctor/gather.hpp"
#include "host/sysfs.hpp"
#include "output/text.hpp"

namespace krping::doctor {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string read_file(const std::string& path, std::size_t limit) {
  std::string text;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  std::array<char, 16384> chunk{};
  for (ssize_t got; text.size() < limit && (got = read(fd, chunk.data(), chunk.size())) > 0;)
    text.append(chunk.data(), got);
  close(fd);
  return text.substr(0, limit);
}

Facts gather(const std::string& root, Caller caller) {
  Facts facts{
      .caller = std::move(caller),
      .release = read_value(root + "/proc/sys/kernel/osrelease"),
      .cmdline = split(read_value(root + "/proc/cmdline"), ' '),
      .uses_dnf = exists(root + "/usr/bin/dnf") && !exists(root + "/usr/bin/apt-get"),
      // The kernel shows its host-wide settings in the initial namespace only.
      .initial_namespace = !exists(root + "/proc/sys/net/core") ||
                           exists(root + "/proc/sys/net/core/netdev_max_backlog"),
      .exclusive_devices = read_value(root + "/sys/module/ib_core/parameters/netns_mode") == "N",
  };
  gather_devices(root, facts);
  gather_pci(root, facts);
  gather_modules(root, facts);
  gather_dat(root, facts);
  return facts;
}

}  // namespace krping::doctor
