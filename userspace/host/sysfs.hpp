// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Files of sysfs, procfs and /etc. What cannot be read is empty.
#pragma once

#include <string>
#include <vector>

namespace krping {

bool exists(const std::string& path);
// Only a regular file: a FIFO or a device could block.
std::string read_file(const std::string& path, std::size_t limit = 16 << 20);

std::string read_value(const std::string& path);                // trimmed
std::vector<std::string> list_folder(const std::string& path);  // names, with 2 before 10
std::string link_name(const std::string& path);                 // the last part of its target

}  // namespace krping
