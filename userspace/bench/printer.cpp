// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/printer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace krping {
namespace {

Json median_json(const Measurement& one) {
  const Record& run = one.first();
  Json json{{"options", run.options}, {"mem_mode", run.mode}, {"repeats", one.measured}};
  add_load(json, run.load());
  if (!run.rail.empty()) json["rail"] = run.rail;
  for (const Metric* metric : {&kRate, &kBandwidth, &kCpuPerByte, &kP50, &kP99, &kIops, &kReadP50,
                               &kReadP99, &kWriteP50, &kWriteP99})
    if (const auto spread = one.spread(*metric, 1))
      json[metric->key] = {{"median", spread->median}, {"min", spread->min}, {"max", spread->max}};
  return json;
}

Json skip_json(const Skip& skip) {
  Json json;
  json["mem_mode"] = krp_modes[skip.mode].name;
  add_load(json, skip.from, "from_");
  json["reason"] = skip.reason;
  if (!skip.rail.empty()) json["rail"] = skip.rail;
  return json;
}

std::string skip_line(const Skip& skip, const Axes& axes, bool colour) {
  const std::string from = load_text(skip.from, axes, " from size " + format_size(skip.from.size));
  return fmt::format("{} {}{}: {}", paint("skipped", Colour::yellow, colour),
                     krp_modes[skip.mode].name, skip.from.size != 0 ? from : "",
                     printable(skip.reason));
}

std::string peer_mode(const krp_result& result) {
  if (result.rping) return "rping";
  return result.peer.mode != KRP_MODE_NONE ? krp_modes[result.peer.mode].name : "-";
}

// For a single run, as ping(8) ends.
std::string run_summary(const krp_result& result, const Record& run, const TestKind& kind) {
  std::string text = fmt::format(
      "{} of {}{} bytes in {}, {}; memory: {} here, {} there\n", count_of(run.messages, kind.noun),
      run.option("mix") ? "up to " : "", run.size, format_time(static_cast<double>(run.elapsed_ns)),
      (result.spec.flags & KRP_REQ_VALIDATE) != 0 ? "validated" : "not validated",
      mode_name(result.local.mode), peer_mode(result));
  if (!run.io.empty())
    return text +
           fmt::format("seed: {}\nbandwidth: {}\n", result.spec.seed,
                       format_rate(bits_per_second(result))) +
           io_lines(run.io);
  if (const auto& ns = run.latency)
    text += fmt::format("time min/p50/p99/max = {} / {} / {} / {}\n", format_time(ns->min),
                        format_time(ns->p50), format_time(ns->p99), format_time(ns->max));
  return text;
}

// Its columns are wide enough for rows to be printed as they come.
Table live_table(const TestKind& kind, const Axes& axes, const std::vector<Rail>& rails) {
  std::vector<Column> columns{{"mode"}, {"peer mode"}};
  add_columns(columns, kind, axes, false);
  for (Column& column : columns) column.width = column.align == Align::left ? 14 : 8;
  std::size_t width = 0;
  for (const Rail& rail : rails) width = std::max(width, text_width(printable(rail.name)));
  if (width != 0) columns.insert(columns.begin(), {"rail", Align::left, width});
  return Table(columns);
}

}  // namespace

std::string on_rail(const std::string& rail, const std::string& text) {
  return rail.empty() || text.starts_with(rail + " ") ? text : rail + ": " + text;
}

SweepPrinter::SweepPrinter(Output& out, const std::vector<Rail>& rails, SweepStyle style)
    : out_(out),
      rails_(rails),
      style_(std::move(style)),
      kind_(find_test_kind(rails.front().plan.runs.front().spec)),
      axes_(varying(rails.front().plan.loads())),
      is_summed_up_(is_live() && !has_rails() && rails.front().plan.runs.size() == 1 && kind_ &&
                    kind_->has_summary) {
  if (style_.modes_table) out_.json()["table"] = true;
}

void SweepPrinter::add(const std::string& rail, const Outcome& outcome, std::uint64_t round,
                       const Counters& rises) {
  Json json = to_json(outcome);
  if (has_rails()) json.update({{"rail", rail}, {"together", style_.together}});
  json["repeat"] = round;
  json["device_counters"] = rises;
  const auto tos = tos_of(outcome.run.result, style_.sysfs);
  add_tos(json, tos);
  records_.push_back(read_record(Node(&json, "")));
  // Else a rail that never connected would seem to differ from the others in its engine.
  if (has_rails()) records_.back().local.engine = out_.json().value("engine", "");
  if (out_.as_json()) out_.json()["runs"].push_back(std::move(json));
  for (const auto& [name, by] : rises) rises_[rail][name] += by;
  // A run that failed has a cause of its own, and one that was too slow may have this one.
  if (!resends_among(rises).empty() && (!outcome.error || outcome.error->code == "too_slow"))
    have_resent_.insert(rail);

  if (has_run(outcome.run.result)) paths_.try_emplace(rail, path_line(outcome.run.result, tos));
  if (!has_begun_ && (has_rails() || !paths_.empty())) begin();
  if (has_begun_ && is_live()) out_.print(live_text(outcome, records_.back()));
}

void SweepPrinter::finish(const std::vector<Skip>& skipped) {
  const Node result(&out_.json(), "");
  const Measurements all = measurements_of(records_);
  if (style_.repeat > 1)
    for (const Measurement& one : all) out_.json()["medians"].push_back(median_json(one));
  std::vector<ResultTable> tables;
  if (has_begun_) tables = style_.modes_table ? modes_tables(all) : tables_of(all);

  if (style_.csv)
    out_.print(csv(with_rails_left_out(records_, result["rails_left_out"])));
  else if (!is_live())
    for (const ResultTable& table : tables)
      out_.print((style_.modes_table ? "\n" : "") + draw_table(table, out_.colour()));
  else if (!is_summed_up_)
    for (const ResultTable& table : tables)
      for (const std::string& line : table.advice) remark(printable(line));
  if (has_rails()) finish_rails(result);
  for (const Skip& skip : skipped) {
    out_.json()["skipped"].push_back(skip_json(skip));
    remark(skip_line(skip, axes_, out_.colour() && !style_.csv));
  }
  for (const auto& [rail, rises] : rises_)
    remark(on_rail(printable(rail),
                   "The device's error and retry counters that rose: " + counters_text(rises)));
  for (const std::string& rail : have_resent_)
    remark(on_rail(
        printable(rail),
        "Packets were lost or late and had to be resent, which lowers the speed. If that happens "
        "in every run, repeat with another --tos, in case this traffic class is a lossy one."));
  for (const ResultTable& table : tables) {
    for (const std::string& note : table.footnotes) remark(printable(note));
    if (!style_.csv && !style_.modes_table && !is_summed_up_)
      out_.print(draw_picture(table, out_.colour()));
  }
  if (is_summed_up_ && has_begun_ && !records_.front().error)
    remark(paint("passed", Colour::green, out_.colour()));
}

std::string SweepPrinter::path_line(const krp_result& result, const std::optional<Tos>& tos) const {
  return printable((style_.modes_table ? "memory modes" : test_name(result.spec)) + " with " +
                   describe_path(result) + (tos ? ", " + tos_text(*tos) : ""));
}

void SweepPrinter::begin() {
  has_begun_ = true;
  if (!has_rails()) remark(paths_.at(""));
  if (is_live() && kind_ && !is_summed_up_)
    out_.print(live_table(*kind_, axes_, rails_).heading(out_.colour()));
}

// The rails' paths are known only as they run, so they follow the table.
void SweepPrinter::finish_rails(const Node& result) {
  const auto tables = rails_tables(result["totals"], result["rails_left_out"]);
  for (const ResultTable& table : tables)
    remark((&table == tables.data() ? "\n" : "") + draw_table(table, out_.colour() && !style_.csv));
  for (const Rail& rail : rails_)
    if (paths_.contains(rail.name)) remark(paths_.at(rail.name));
}

std::string SweepPrinter::live_text(const Outcome& outcome, const Record& run) const {
  if (!kind_) return printable(one_line(outcome)) + "\n";
  if (is_summed_up_) return run_summary(outcome.run.result, run, *kind_);
  Row row{run.mode, peer_mode(outcome.run.result)};
  if (has_rails()) row.insert(row.begin(), run.rail);
  // As if it were measured, so that a run that was cut short shows how far it got.
  add_cells(row, {.runs = {run}, .measured = 1}, *kind_, axes_, false);
  return live_table(*kind_, axes_, rails_).line(row, out_.colour());
}

// Under --csv, standard output is for the figures alone.
void SweepPrinter::remark(const std::string& line) {
  style_.csv ? out_.note(line + "\n") : out_.print(line + "\n");
}

}  // namespace krping
