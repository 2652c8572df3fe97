// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The table that tells which memory mode to use.
#include <fmt/format.h>

#include <algorithm>

#include "report/sheet.hpp"

namespace krping::report {
namespace {

struct Protection {
  const char* words;
  bool per_io;  // the peer loses its access as each I/O ends
};

Protection protection_of(const std::string& mode) {
  static const std::map<std::string, Protection> known{
      {"fast_reg", {"one I/O", true}},  {"local_dma_lkey", {"one I/O", true}},
      {"rw", {"one I/O", true}},        {"mw", {"one I/O", true}},
      {"reg_mr", {"one I/O", true}},    {"fmr", {"until a flush", false}},
      {"mr", {"the whole run", false}}, {"dma_mr", {"all memory, always", false}}};
  const auto found = known.find(mode);
  return found != known.end() ? found->second : Protection{"-", false};
}

// A mode at one size. A mode that has no registration of its own has only `io`.
struct Legs {
  const Measurement *rate = nullptr, *alone = nullptr, *io = nullptr;
  const Measurement* worst = nullptr;  // one that failed, or else any
};

using ModesAtSize = std::vector<Legs>;

std::map<std::uint64_t, ModesAtSize> legs_by_size(const Measurements& all) {
  std::map<std::uint64_t, ModesAtSize> sizes;
  std::map<std::pair<std::uint64_t, std::string>, std::size_t> places;
  for (const Measurement& one : all) {
    const Record& run = one.first();
    ModesAtSize& modes = sizes[run.size];
    const auto [place, is_new] = places.emplace(std::pair{run.size, run.mode}, modes.size());
    Legs& legs = is_new ? modes.emplace_back() : modes[place->second];
    (run.test == "bw" ? legs.io : one.has("txdepth=1") ? legs.alone : legs.rate) = &one;
    if (is_new || one.problem()) legs.worst = &one;
  }
  return sizes;
}

// Names the fastest mode that keeps the peer out after each I/O, and any that may be as fast.
std::string advice_at(std::uint64_t size, const ModesAtSize& modes) {
  std::vector<std::pair<Spread, const Measurement*>> safe;
  for (const Legs& legs : modes)
    if (legs.io && !legs.worst->problem() && protection_of(legs.io->first().mode).per_io)
      if (const auto speed = legs.io->shown(kBandwidth)) safe.emplace_back(*speed, legs.io);
  if (safe.size() < 2) return "";
  const auto& [speed, best] =
      *std::ranges::max_element(safe, {}, [](const auto& one) { return one.first.median; });
  std::vector<std::string> close;
  for (const auto& [other, one] : safe)
    if (one != best && best->measured > 1 && other.max >= speed.min)
      close.push_back(one->first().mode);
  return fmt::format(
      "At {}, {} was the fastest mode whose keys end with their I/O{}.", format_size(size),
      best->first().mode,
      close.empty() ? "" : ", but its runs overlap those of " + join(close, " and "));
}

Row modes_row(const Legs& legs, bool repeated) {
  const Record& run = legs.worst->first();
  Row row{format_size(run.size),      std::to_string(run.pages), run.mode,
          figure(legs.rate, kRate),   figure(legs.alone, kP50),  figure(legs.alone, kP99),
          figure(legs.io, kBandwidth)};
  if (repeated) row.emplace_back(spread_percent(legs.io, kBandwidth));
  row.insert(row.end(), {protection_of(run.mode).words, verdict_of(*legs.worst)});
  return row;
}

void add_leg_plot(Sheet& sheet, const std::map<std::uint64_t, ModesAtSize>& sizes,
                  const Measurement* Legs::*leg, const Metric& metric, const char* title) {
  Measurements all;
  for (const auto& [size, modes] : sizes)
    for (const Legs& legs : modes) {
      // A mode without this leg gives no point, but keeps its colour from the others.
      all.push_back({.runs = {legs.worst->first()}});
      if (legs.*leg) all.back() = {.runs = (legs.*leg)->runs, .measured = (legs.*leg)->measured};
    }
  Plot plot = sweep_plot(all, metric, title);
  if (&metric == &kRate) plot.y_title = "regs/s";
  add_plot(sheet, std::move(plot));
}

}  // namespace

Sheet modes_sheet(const Measurements& all) {
  const bool repeated = std::ranges::any_of(all, [](auto& one) { return one.runs.size() > 1; });
  Sheet sheet{.title = "Memory modes",
              .caption = labels_of(all).shared,
              .table_matters_most = true,
              .notes = notes_on(all)};
  sheet.columns = {{"size", Align::right}, {"pages", Align::right}, {"mode"}};
  for (const char* title : {"regs/s", kP50.unit, kP99.unit, kBandwidth.unit})
    sheet.columns.push_back({title, Align::right});
  if (repeated) sheet.columns.push_back({"spread", Align::right});
  sheet.columns.insert(sheet.columns.end(), {{"a key is good for"}, {"result"}});

  const auto sizes = legs_by_size(all);
  for (const auto& [size, modes] : sizes) {
    for (const Legs& legs : modes) sheet.rows.push_back(modes_row(legs, repeated));
    if (const std::string advice = advice_at(size, modes); !advice.empty())
      sheet.advice.push_back(advice);
  }
  sheet.advice.insert(
      sheet.advice.end(),
      {repeated ? "Figures are medians of the runs, and the spread is the range of Gbit/s."
                : "Each figure is from one run. --repeat 5 shows which differences are noise.",
       "regs/s has many registrations in flight, and the times have one.",
       "Gbit/s is of WRITEs, each with a key of its own for its source, except in mr.",
       "To let a peer in, local_dma_lkey and rw register as fast_reg does."});
  add_leg_plot(sheet, sizes, &Legs::io, kBandwidth, "Bandwidth with a registration for each I/O");
  add_leg_plot(sheet, sizes, &Legs::rate, kRate, "Registration rate");
  add_leg_plot(sheet, sizes, &Legs::alone, kP50, "Median time of one registration");
  return sheet;
}

}  // namespace krping::report
