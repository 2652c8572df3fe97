// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/thresholds.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <map>

namespace krping {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [end, err] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (err != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  return Quantity{number, std::string(trim(text.substr(end - text.data())))};
}

// In bits a second. Only a capital B, or the word, means bytes.
std::optional<double> rate_unit(std::string_view unit) {
  if (unit.empty()) return 1e9;
  double scale = 1;
  const std::size_t power = std::string_view("kmgt").find(static_cast<char>(unit[0] | 0x20));
  if (power != std::string_view::npos) {
    const bool binary = unit.substr(1).starts_with('i');
    scale = std::pow(binary ? 1024 : 1000, power + 1);
    unit.remove_prefix(binary ? 2 : 1);
  }
  for (const std::string_view per_second : {"/sec", "/s", "ps"})
    if (unit.ends_with(per_second)) unit.remove_suffix(per_second.size());
  if (unit.empty() || unit == "b" || unit == "bit" || unit == "bits") return scale;
  if (unit == "B" || unit == "byte" || unit == "bytes") return 8 * scale;
  return std::nullopt;
}

double parse_rate(const std::string& text) {
  const auto quantity = parse_quantity(text);
  const auto unit = quantity ? rate_unit(quantity->unit) : std::nullopt;
  if (!unit)
    throw usage_error(fmt::format("--min-bandwidth {} is not a rate", in_quotes(text)),
                      "write it as in 90Gbit/s, 1.5GB/s or 800MiB/s; a bare number is Gbit/s");
  return quantity->number * *unit;
}

LatencyLimit parse_latency(const std::string& text) {
  static const std::map<std::string, unsigned> figures{
      {"p50", 500}, {"p99", 990}, {"p999", 999}, {"max", 1000}};
  static const std::map<std::string, double> units{
      {"", 1e3}, {"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"μs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
  const std::size_t colon = text.find(':');
  const std::string figure = colon == std::string::npos ? "p50" : text.substr(0, colon);
  const auto quantity = parse_quantity(colon == std::string::npos ? text : text.substr(colon + 1));
  if (!quantity || !units.contains(quantity->unit) || !figures.contains(figure))
    throw usage_error(fmt::format("--max-latency {} is not a time", in_quotes(text)),
                      "write it as in 5us or 2ms, after p99:, p999: or max: if not for the median");
  return {figure, figures.at(figure), quantity->number * units.at(quantity->unit)};
}

Error slow(const krp_result& result, const std::string& what) {
  return {ExitCode::fault, "too_slow",
          fmt::format("at size {} in {}, {}", format_size(result.spec.size),
                      krp_modes[result.local.mode].name, what),
          "compare the link's rate and MTU in krpingctl devices, and the load on both hosts"};
}

}  // namespace

Flag min_bandwidth_flag() {
  return {"min-bandwidth", "RATE", "Exit 1 below this: 90Gbit/s, 1.5GB/s or 800MiB/s"};
}

Flag max_latency_flag() {
  return {"max-latency", "TIME", "Exit 1 if the median is above this: 5us; or p99:2ms"};
}

Thresholds thresholds_of(const Arguments& args) {
  Thresholds thresholds;
  if (const auto text = args.text("min-bandwidth")) thresholds.min_bits_per_s = parse_rate(*text);
  if (const auto text = args.text("max-latency")) thresholds.max_latency = parse_latency(*text);
  return thresholds;
}

std::optional<Error> too_slow(const krp_result& result, const Thresholds& thresholds) {
  if (const auto least = thresholds.min_bits_per_s; least && bits_per_second(result) < *least)
    return slow(result, fmt::format("the bandwidth of {} is below the {} of --min-bandwidth",
                                    format_rate(bits_per_second(result)), format_rate(*least)));
  const auto& most = thresholds.max_latency;
  // reg --table has bandwidth runs too, which time no single message.
  if (!most || result.spec.test == KRP_TEST_BW) return std::nullopt;
  if (result.latency.count == 0) return slow(result, "nothing was timed to meet --max-latency");
  const auto ns = static_cast<double>(krp_histogram_quantile(&result.latency, most->per_mille));
  if (ns <= most->ns) return std::nullopt;
  return slow(result, fmt::format("the {} latency of {} is above the {} of --max-latency",
                                  most->figure, format_time(ns), format_time(most->ns)));
}

}  // namespace krping
