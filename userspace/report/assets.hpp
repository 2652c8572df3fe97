// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a page carries besides results. The build embeds them from assets/ and the system.
#pragma once

#include <string_view>

namespace krping::report {

struct Assets {
  std::string_view style;
  std::string_view script;
  std::string_view library;  // Chart.js; empty if the build did not find it
  std::string_view library_license;
};

Assets built_in_assets();

}  // namespace krping::report
