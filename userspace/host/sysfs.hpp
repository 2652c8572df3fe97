// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Small files of sysfs and procfs. What cannot be read is empty.
#pragma once

#include <string>
#include <vector>

namespace krping {

std::string read_value(const std::string& path);                // trimmed
std::vector<std::string> list_folder(const std::string& path);  // names, with 2 before 10
std::string link_name(const std::string& path);                 // the last part of its target

}  // namespace krping
