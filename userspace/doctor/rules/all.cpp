// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <algorithm>

#include "doctor/rules.hpp"

namespace krping::doctor {

void sort_gravest_first(Findings& findings) {
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.severity < b.severity; });
}

Findings diagnose(const Facts& facts, std::optional<std::uint64_t> to_lock) {
  Findings all;
  for (const Findings& some :
       {network_findings(facts), verbs_findings(facts), memlock_findings(facts, to_lock),
        our_module_findings(facts), upper_module_findings(facts), dat_findings(facts),
        dma_findings(facts)})
    all.insert(all.end(), some.begin(), some.end());
  sort_gravest_first(all);
  return all;
}

}  // namespace krping::doctor
