// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report/page.hpp"

#include <fmt/format.h>

#include "report/kinds.hpp"

namespace krping::report {
namespace {

constexpr const char* kDocument = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
{}
<style>
{}</style>
</head>
{}
{}</html>
)";

std::string page_title(Results results) {
  const std::string first = results.empty() ? "" : results.front().name();
  return "RDMA test report: " +
         (results.size() > 1 ? fmt::format("{} and {} more", first, results.size() - 1) : first);
}

Html license_of(const Assets& assets) {
  Html lines;
  for (const std::string& line : split(trim(assets.library_license), '\n'))
    lines += tag("div", line + " ");
  return folded("Plots are drawn by Chart.js, under the MIT licence", tag("pre", lines));
}

}  // namespace

std::string page(Results results, const Assets& assets, const std::string& version) {
  Html links, sections;
  std::size_t number = 0;
  for (const Section& section : all_sections(results)) {
    const std::string id = fmt::format("s{}", ++number);
    links += Html("a", {{"href", "#" + id}}, section.title);
    sections += Html("section", {{"id", id}}, tag("h2", section.title) + section.body);
  }

  Html footer = tag("p", "Made by krpingctl " + version + ".");
  std::string scripts;
  if (sections.markup().find("<canvas") != std::string::npos) {
    if (assets.library.empty()) {
      footer += tag("p", "It was built without Chart.js, so this page has no plots.");
    } else {
      footer += license_of(assets);
      for (const std::string_view script : {assets.library, assets.script})
        scripts += fmt::format("<script>\n{}\n</script>\n", script);
    }
  }
  const Html body = tag("header", tag("h1", "RDMA test report") + tag("nav", links)) +
                    tag("main", sections) + tag("footer", footer);
  return fmt::format(kDocument, tag("title", page_title(results)).markup(), assets.style,
                     body.markup(), scripts);
}

}  // namespace krping::report
