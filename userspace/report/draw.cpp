// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report/draw.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace krping::report {
namespace {

constexpr std::size_t kRows = 13;
constexpr std::size_t kColumns = 64;
constexpr std::size_t kGutter = 9;
constexpr std::size_t kBins = 12;
constexpr std::size_t kBarWidth = 48;
constexpr std::string_view kMarks = "*o+x#@%=";

// Places values among a number of cells.
struct Axis {
  double least = INFINITY, most = 0;
  bool log = true;
  std::size_t cells = 0;

  void cover(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }

  double place(double value) const {
    if (most <= least) return 0;
    const double share =
        log ? std::log(value / least) / std::log(most / least) : (value - least) / (most - least);
    return std::clamp(share, 0.0, 1.0) * static_cast<double>(cells - 1);
  }

  std::size_t cell(double value) const { return std::lround(place(value)); }

  double value(std::size_t cell) const {
    const double share = static_cast<double>(cell) / static_cast<double>(cells - 1);
    return log ? least * std::pow(most / least, share) : least + (most - least) * share;
  }
};

void draw_line(std::vector<std::string>& grid, const Axis& x, const Axis& y, const Point& from,
               const Point& to) {
  const std::size_t first = x.cell(from.x), last = x.cell(to.x);
  for (std::size_t column = first + 1; column < last; column++) {
    const double share = static_cast<double>(column - first) / static_cast<double>(last - first);
    char& cell =
        grid.at(std::lround(std::lerp(y.place(from.y.median), y.place(to.y.median), share)))
            .at(column);
    if (cell == ' ') cell = '.';
  }
}

// The bottom edge, and under it as many sizes as fit.
std::string size_ticks(std::span<const Series> all, const Axis& x) {
  std::map<std::size_t, double> sizes;
  for (const Series& series : all)
    for (const Point& point : series.points) sizes.emplace(x.cell(point.x), point.x);
  std::string edge(kColumns, '-'), labels;
  for (const auto& [column, size] : sizes) {
    const std::string label = size_label(size);
    const std::size_t start = kGutter + 2 + column - std::min(label.size() / 2, kGutter);
    if (start <= labels.size() + 1) continue;
    labels += std::string(start - labels.size(), ' ') + label;
    edge[column] = '+';
  }
  return fmt::format("{:{}} +{}\n{}\n", "", kGutter, edge, labels);
}

std::string draw_sweep(const Plot& plot, bool colour) {
  const auto all = std::span(plot.series).first(std::min(plot.series.size(), kMarks.size()));
  Axis x{.cells = kColumns}, y{.cells = kRows};
  for (const Series& series : all)
    for (const Point& point : series.points) {
      x.cover(point.x);
      y.cover(point.y.median);
    }
  y.log = plot.kind == Plot::Kind::log && y.most > 10 * y.least;
  if (!y.log) y.cover(0);

  std::vector<std::string> grid(kRows, std::string(kColumns, ' '));
  std::string legend;
  for (std::size_t i = 0; i < all.size(); i++) {
    const std::vector<Point>& points = all[i].points;
    for (std::size_t at = 0; at < points.size(); at++) {
      if (at > 0) draw_line(grid, x, y, points[at - 1], points[at]);
      char& cell = grid.at(y.cell(points[at].y.median)).at(x.cell(points[at].x));
      cell = cell == ' ' || cell == '.' || cell == kMarks[i] ? kMarks[i] : '&';
    }
    legend += fmt::format("  {} {}", kMarks[i], printable(all[i].label));
  }
  if (all.size() < plot.series.size()) legend += "  (the rest are left out)";

  const std::string title = fmt::format("{}: {}{} by {}", plot.title, plot.y_title,
                                        y.log ? " (logarithmic)" : "", plot.x_title);
  std::string text = "\n" + paint(printable(title), Colour::bold, colour) + "\n";
  for (std::size_t row = kRows; row-- > 0;) {
    grid[row].erase(grid[row].find_last_not_of(' ') + 1);
    text += fmt::format("{:>{}} |{}\n", row % 3 == 0 ? format_number(y.value(row)) : "", kGutter,
                        grid[row]);
  }
  text += size_ticks(all, x);
  if (join(grid, "").find('&') != std::string::npos) legend += "  & several";
  return plot.series.size() > 1 ? text + legend + "\n" : text;
}

std::string draw_histogram(const Plot& plot, bool colour) {
  const std::vector<Point>& bins = plot.series.front().points;
  double tallest = 0;
  for (const Point& bin : bins) tallest = std::max(tallest, bin.y.median);
  Table table(
      {{"from us", Align::right, kGutter}, {"to us", Align::right}, {"%", Align::right}, {}});
  for (std::size_t i = 0; i < bins.size(); i++) {
    const double share = bins[i].y.median;
    const bool is_rest = i + 1 == bins.size(), is_empty = share < 1e-9;
    if (is_rest && is_empty) break;
    const std::string bar(std::lround(share / tallest * kBarWidth), '#');
    table.add({format_number(bins[i].x), is_rest ? "up" : format_number(bins[i + 1].x),
               fmt::format("{:.2f}", share), bar.empty() && !is_empty ? "." : bar});
  }
  return "\n" + paint(printable(plot.title + ", in " + plot.x_title), Colour::bold, colour) + "\n" +
         table.render(colour);
}

}  // namespace

std::string draw_table(const Sheet& sheet, bool colour) {
  Table table(sheet.columns);
  for (const Row& row : sheet.rows) table.add(row);
  std::string text = table.render(colour);
  for (const std::string& line : sheet.advice) text += printable(line) + "\n";
  return text;
}

std::string draw_picture(const Sheet& sheet, bool colour) {
  if (!sheet.plots.empty()) {
    const Plot& plot = sheet.plots.front();
    const auto is_curve = [](const Series& series) { return series.points.size() > 2; };
    return std::ranges::any_of(plot.series, is_curve) ? draw_sweep(plot, colour) : "";
  }
  if (sheet.timed.size() != 1) return "";
  const std::vector<Plot> plots = histogram_plots(sheet.timed, kBins);
  return plots.empty() ? "" : draw_histogram(plots.front(), colour);
}

}  // namespace krping::report
