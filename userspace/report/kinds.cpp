// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report/kinds.hpp"

// In the order of the page.
// clang-format off
#define KRPING_KINDS(ROW) \
  ROW(overview) \
  ROW(failures) \
  ROW(runs) \
  ROW(caveats) \
  ROW(check) \
  ROW(doctor) \
  ROW(fleet) \
  ROW(hosts) \
  /* more go above this line */
// clang-format on

namespace krping::report {

#define KRPING_DECLARE(name) Sections name##_sections(Results results);
KRPING_KINDS(KRPING_DECLARE)

Sections all_sections(Results results) {
  Sections all;
#define KRPING_NAME(name) name##_sections,
  for (const auto kind : {KRPING_KINDS(KRPING_NAME)})
    for (Section& section : kind(results))
      if (!section.body.empty()) all.push_back(std::move(section));
  return all;
}

Section section_of(std::string title, Results results, std::string_view command,
                   Html (*show)(const Saved&)) {
  Section section{std::move(title)};
  for (const Saved& result : results)
    if (const Html part = result.command() == command ? show(result) : Html(); !part.empty())
      section.body += results.size() > 1 ? tag("p", "source", result.name()) + part : part;
  return section;
}

}  // namespace krping::report
