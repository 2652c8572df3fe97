// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The commands that read saved results: report and compare.
#include <fnmatch.h>

#include <charconv>

#include "base/file.hpp"
#include "cli/command.hpp"
#include "report/compare.hpp"
#include "report/page.hpp"
#include "result/rails.hpp"
#include "result/table.hpp"

namespace krping {
namespace {

constexpr std::size_t kMaxFiles = 1024;

std::string as_page(Results results, Output& out) {
  const report::Assets assets = report::built_in_assets();
  if (assets.library.empty())
    out.note("This krpingctl was built without Chart.js, so the page has tables but no plots.\n");
  return report::page(results, assets, KRP_VERSION);
}

std::string as_text(Results results, bool colour) {
  std::vector<std::string> parts;
  for (const ResultTable& table : tables_of(results)) {
    std::string text = paint(table.title, Colour::bold, colour) +
                       (table.caption.empty() ? "" : ": " + printable(table.caption)) + "\n" +
                       draw_table(table, colour);
    for (const std::string& note : table.footnotes) text += printable(note) + "\n";
    parts.push_back(text + draw_picture(table, colour));
  }
  return join(parts, "\n");
}

std::string make_report(const Arguments& args, bool colour, Output& out) {
  const std::vector<Saved> results = transformed(args.operands, load);
  if (!args.has("csv") && !args.has("text")) return as_page(results, out);
  if (measurements_of(records_of(results)).empty())
    throw usage_error(
        "--csv and --text show the results of ping, bw, lat, reg and io, and there "
        "are none",
        "leave the flag out for a page, which shows every kind of result");
  if (args.has("text")) return as_text(results, colour);
  std::vector<Record> records = records_of(results);
  for (const Saved& result : results)
    records = with_rails_left_out(std::move(records), result["rails_left_out"], result.name());
  return csv(records);
}

void run_report(const Arguments& args, Output& out) {
  const std::string output = args.text("output").value_or(out.to_terminal() ? "" : "-");
  const bool is_page = !args.has("csv") && !args.has("text");
  const bool to_file = !output.empty() && output != "-";
  args.refuse_both("csv", "text");
  // "--output *.json" is an easy mistake.
  if (fnmatch("*.json", output.c_str(), FNM_CASEFOLD) == 0)
    throw usage_error("--output " + in_quotes(output) + " would take the place of a result",
                      "name the file to write, as in --output report.html");
  if (output.empty() && is_page && !out.as_json())
    throw usage_error("the page is HTML, and would fill the terminal",
                      "add --output report.html, or --text to see the figures here");

  std::string text;
  try {
    text = make_report(args, out.colour() && !to_file, out);
  } catch (const Error& error) {
    if (!to_file || read_file(output, 1).empty()) throw;
    throw Error(error.exit, error.code,
                std::string(error.what()) + "; " + in_quotes(output) +
                    " is the old file, and was not updated",
                error.next);
  }

  if (!to_file) {
    out.print(text);
    if (out.as_json()) out.set("text", text);
  } else {
    OutputFile("output", output, args.operands).replace(text);
    out.set("output", output);
    out.print("wrote " + printable(output) + "\n");
  }
}

double tolerance_of(const Arguments& args) {
  // Just above the step between two buckets of a latency histogram.
  const std::string text = args.text("tolerance").value_or("2");
  const char* end = text.data() + text.size() - (text.ends_with('%') ? 1 : 0);
  double percent = -1;
  if (std::from_chars(text.data(), end, percent).ptr != end || !(percent >= 0 && percent <= 1000))
    throw usage_error("--tolerance " + in_quotes(text) + " is not a percentage from 0 to 1000",
                      "write it as in --tolerance 5 or --tolerance 2.5%");
  return percent / 100;
}

void run_compare(const Arguments& args, Output& out) {
  const double tolerance = tolerance_of(args);
  const Saved before = load(args.operands[0]);
  const Saved after = load(args.operands[1]);
  report::print_comparison(before, after, tolerance, out);
}

}  // namespace

Command report_command() {
  return {
      .name = "report",
      .summary = "Turn saved results into one HTML page with plots, or into CSV",
      .operands = "RESULT.json...",
      .min_operands = 1,
      .max_operands = kMaxFiles,
      .flags = {{"output", "FILE", "Write to this file, in place of standard output"},
                {"csv", "", "A line of CSV for each run, in place of the page"},
                {"text", "", "The runs' tables and plots for a terminal, in place of the page"}},
      .examples = {{"report bw.json lat.json check.json --output report.html",
                    "A page of what those commands printed with --json"},
                   {"report bw.json --csv --output bw.csv", "For a spreadsheet"}},
      .run = run_report};
}

Command compare_command() {
  return {.name = "compare",
          .summary = "Say whether the change between two saved results is larger than the noise",
          .operands = "A.json B.json",
          .min_operands = 2,
          .max_operands = 2,
          .flags = {{"tolerance", "PERCENT", "A change this small counts as none (default 2)"}},
          .examples = {{"compare old.json new.json",
                        "Exit 1 if new is worse; save both with --repeat 7 --json"}},
          .run = run_compare};
}

}  // namespace krping
