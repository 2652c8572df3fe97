// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report/sheet.hpp"
#include "output/verdicts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace krping::report {
namespace {

constexpr const char* kSpreadNote =
    "Figures are medians of the runs, and the spread is the range of the first.";

struct Layout {
  const char* title;
  std::vector<const Metric*> metrics;  // the foremost first
  std::vector<std::pair<const Metric*, const char*>> plots;
};

const std::map<std::string, Layout>& layouts() {
  static const std::vector times{&kP50, &kLeast, &kP99, &kP999, &kMost};
  static const std::map<std::string, Layout> all{
      {"bw",
       {"Bandwidth",
        {&kBandwidth, &kRate, &kCpuPerByte},
        {{&kBandwidth, "Bandwidth"}, {&kRate, "Message rate"}}}},
      {"lat", {"Latency", times, {{&kP50, "Median"}, {&kP99, "99th percentile"}}}},
      {"ping", {"Ping", times, {{&kP50, "Median"}, {&kP99, "99th percentile"}}}},
      {"reg",
       {"Registration",
        {&kRate, &kP50, &kP99, &kP999, &kMost},
        {{&kRate, "Registration rate"}, {&kP50, "Median time"}}}}};
  return all;
}

// Two meanings of a time must never share a column or an axis.
std::string meaning_of(const Measurement& one) {
  const Record& run = one.first();
  if (run.test != "lat") return "";
  return run.op == "read" ? "a whole READ" : "half a round trip";
}

std::string unit_for(const Metric& metric, const std::string& test) {
  return &metric == &kRate && test == "reg" ? "regs/s" : metric.unit;
}

void add_table(Sheet& sheet, const Measurements& all, const Layout& layout) {
  const std::string& test = all.front().first().test;
  const bool repeated = std::ranges::any_of(all, [](auto& one) { return one.runs.size() > 1; });
  const Labels labels = labels_of(all);
  sheet.caption = labels.shared;
  sheet.columns = {{"series"}, {"size", Align::right}};
  if (test == "reg") sheet.columns.push_back({"pages", Align::right});
  sheet.columns.push_back({repeated ? "runs" : "count", Align::right});
  for (const Metric* metric : layout.metrics) {
    sheet.columns.push_back({unit_for(*metric, test), Align::right});
    if (repeated && metric == layout.metrics[0]) sheet.columns.push_back({"spread", Align::right});
  }
  sheet.columns.push_back({"result"});
  if (repeated) sheet.advice.emplace_back(kSpreadNote);

  for (const Measurement& one : all) {
    Row row{labels.each[sheet.rows.size()], format_size(one.first().size)};
    if (test == "reg") row.emplace_back(std::to_string(one.first().pages));
    row.emplace_back(std::to_string(repeated ? one.measured : one.first().messages));
    for (const Metric* metric : layout.metrics) {
      row.emplace_back(figure(&one, *metric));
      if (repeated && metric == layout.metrics[0]) row.emplace_back(spread_percent(&one, *metric));
    }
    row.push_back(verdict_of(one));
    sheet.rows.push_back(std::move(row));
  }
}

void add_highlight(Sheet& sheet, const Plot& plot, bool more_is_better) {
  const Point* best = nullptr;
  std::string label;
  for (const Series& series : plot.series)
    for (const Point& point : series.points)
      if (!best || (point.y.median > best->y.median) == more_is_better) {
        best = &point;
        label = series.label;
      }
  if (!best) return;
  const std::string where = fmt::format("at best: {}, size {}", label, size_label(best->x));
  if (more_is_better)
    sheet.highlights.emplace_back(format_number(best->y.median) + " " + plot.y_title, where);
  else
    sheet.highlights.emplace_back(format_time(best->y.median * 1000), plot.title + ", " + where);
}

Sheet sheet_of(Measurements all, const Layout& layout) {
  const std::string test = all.front().first().test, meaning = meaning_of(all.front());
  Sheet sheet{.title = layout.title, .notes = notes_on(all)};
  if (!meaning.empty()) sheet.title += " of " + meaning;
  if (test == "reg" && !std::ranges::all_of(all, [](auto& one) { return one.has("txdepth=1"); }))
    sheet.notes.emplace_back("Unless txdepth=1, times include waiting behind others in flight.");
  add_table(sheet, all, layout);
  for (const auto& [metric, title] : layout.plots) {
    Plot plot = sweep_plot(all, *metric, title + (meaning.empty() ? "" : " of " + meaning));
    plot.y_title = unit_for(*metric, test);
    add_highlight(sheet, plot, metric->more_is_better);
    add_plot(sheet, std::move(plot));
  }
  if (test == "lat" || test == "reg") sheet.timed = std::move(all);
  return sheet;
}

}  // namespace

std::string figure(const Measurement* one, const Metric& metric) {
  const auto spread = one ? one->shown(metric) : std::nullopt;
  return spread ? format_number(spread->median) : "-";
}

std::string spread_percent(const Measurement* one, const Metric& metric) {
  const auto spread = one && one->measured > 1 ? one->shown(metric) : std::nullopt;
  return spread ? fmt::format("{:.1f}%", 100 * (spread->max - spread->min) / spread->median) : "-";
}

Cell verdict_of(const Measurement& one) {
  const Problem* problem = one.problem();
  if (!problem) return one.first().over ? Cell("passed", Colour::green) : Cell("running");
  return failure_cell(problem->code);
}

std::vector<std::string> notes_on(const Measurements& all) {
  std::set<std::string> notes;
  for (const Measurement& one : all) {
    const Record& run = one.first();
    if (run.latency) notes.insert(fmt::format("Times are for {}.", run.latency->of));
    if (run.test == "bw")
      notes.insert(
          "Bandwidth is payload that has arrived. CPU time is that of the run's threads "
          "at this end, without the driver's workers.");
    if (one.has("duplex")) notes.insert("With duplex, both directions are summed.");
    if (one.has("validate")) notes.insert("Validating the data costs time.");
    for (const End* end : {&run.local, &run.peer}) {
      if (end->emulated) notes.insert(end->mode + " is emulated on fast registration.");
      if (end->driver.ends_with("rxe") || end->driver == "siw")
        notes.insert(end->device + " is a software device, so its figures show the CPU's speed.");
    }
  }
  return {notes.begin(), notes.end()};
}

void add_plot(Sheet& sheet, Plot plot) {
  if (!plot.series.empty()) sheet.plots.push_back(std::move(plot));
}

std::vector<Sheet> sheets_of(const Measurements& all) {
  std::map<std::pair<std::string, std::string>, Measurements> groups;
  for (const Measurement& one : all) groups[{one.first().test, meaning_of(one)}].push_back(one);
  std::vector<Sheet> sheets;
  for (auto& [key, group] : groups)
    if (const auto layout = layouts().find(key.first); layout != layouts().end())
      sheets.push_back(sheet_of(std::move(group), layout->second));
  return sheets;
}

std::vector<Sheet> sheets_of(Results results) {
  std::vector<Record> plain;
  std::vector<Sheet> tables;
  for (const Saved& result : results) {
    if (!result["table"].is_set())
      std::ranges::move(records_of(result), std::back_inserter(plain));
    else if (const Measurements all = measurements_of(records_of(result)); !all.empty())
      tables.push_back(modes_sheet(all));
  }
  std::vector<Sheet> sheets = sheets_of(measurements_of(std::move(plain)));
  std::ranges::move(tables, std::back_inserter(sheets));
  return sheets;
}

}  // namespace krping::report
