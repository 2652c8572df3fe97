// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/source.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <array>

namespace krping::memory {
namespace {

struct Kind {
  const char* name;
  std::string_view argument;  // as the manual writes it
  bool mappable;
  std::unique_ptr<Source> (*open)(const std::string& argument);
};

constexpr std::array kKinds{
    Kind{"heap", "", true, open_heap},       Kind{"thp", "", true, open_thp},
    Kind{"hugetlb", "", true, open_hugetlb}, Kind{"shm-huge", "", true, open_shm_huge},
    Kind{"file", ":PATH", true, open_file},  Kind{"dmabuf", "", true, open_dmabuf},
    Kind{"cuda", "[:N]", false, open_cuda},
};

std::string list_kinds() {
  std::string list;
  for (const Kind& kind : kKinds) {
    list += fmt::format("{}{}{}", list.empty() ? "use one of " : ", ", kind.name, kind.argument);
  }
  return list;
}

}  // namespace

std::unique_ptr<Source> open_source(const Request& request) {
  const std::string text = request.kind.empty() ? "heap" : request.kind;
  const auto colon = text.find(':');
  std::string name = text.substr(0, colon);
  std::ranges::replace(name, '_', '-');
  const std::string argument = colon == std::string::npos ? "" : text.substr(colon + 1);

  const auto* kind = std::ranges::find_if(
      kKinds, [&](const Kind& row) { return strcasecmp(row.name, name.c_str()) == 0; });
  if (kind == kKinds.end()) {
    throw Error(EINVAL, fmt::format("memory={} is not a kind of memory", text), list_kinds());
  }
  if (colon == std::string::npos ? kind->argument.starts_with(':')
                                 : kind->argument.empty() || argument.empty()) {
    throw Error(EINVAL, fmt::format("memory={} is not how that kind is written", text),
                fmt::format("write it as memory={}{}", kind->name, kind->argument));
  }
  if (request.map_at != 0 && !kind->mappable) {
    throw Error(EINVAL, fmt::format("memory={} gets its address from its driver", kind->name),
                "drop map_at=");
  }
  return kind->open(argument);
}

}  // namespace krping::memory
