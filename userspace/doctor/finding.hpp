// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <string>
#include <vector>

namespace krping::doctor {

enum class Severity { error, warning, info };

struct Finding {
  std::string id;  // docs/troubleshooting.md has each
  Severity severity = Severity::error;
  std::string message;  // the evidence
  std::string next;     // a shell command, and nothing else
  std::string device;   // if it concerns only one
};

using Findings = std::vector<Finding>;

}  // namespace krping::doctor
