// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Any string is either refused with a reason, or written back as one that means the same.
#include <initializer_list>

#include "promises.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const krp_engine engine : {KRP_ENGINE_KERNEL, KRP_ENGINE_USER}) {
    krp_spec spec{};
    krp_failure failure{};
    const int err =
        krp_options_parse(&spec, reinterpret_cast<const char*>(data), size, engine, &failure);
    require(err == failure.err, "the failure has the errno that is returned");
    if (err != 0) {
      require(failure.cause[0] != '\0' && failure.next[0] != '\0', "a refusal says what to do");
      require_explained(failure);
      continue;
    }
    const krp_spec again = require_repeatable(spec, engine);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both copy the defaults' padding
    require(memcmp(&spec, &again, sizeof(spec)) == 0, "the string written back gives the same run");
  }
  return 0;
}
