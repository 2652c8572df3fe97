// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reports a check as text, JSON and JUnit XML, and compares it with an earlier one.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "check/check.hpp"

namespace krping::check {
namespace {

std::size_t count(const CheckResult& check, Verdict verdict) {
  return std::ranges::count(check.results, verdict,
                            [](auto& one) { return one.judgement.verdict; });
}

std::string host_words(const krp_host& host) {
  return fmt::format("{} ({}{}{}, {} engine, Linux {})", host.device, host.transport,
                     host.firmware[0] != '\0' ? ", firmware " : "", host.firmware, host.engine,
                     host.kernel);
}

// Wraps text for email. `first` and `rest` are the indents of the first and the other lines.
std::string wrapped(const std::string& text, const std::string& first, const std::string& rest) {
  constexpr std::size_t kWidth = 76;
  std::string lines, line = first;
  const char* space = "";
  for (const std::string& word : split(printable(text), ' ')) {
    if (*space != '\0' && line.size() + 1 + word.size() > kWidth)
      lines += std::exchange(line, rest + word) + "\n";
    else
      line += std::exchange(space, " ") + word;
  }
  return lines + line + "\n";
}

std::string memory_words(const Memory& memory) {
  return (memory.kind.empty() ? "" : " in " + memory.kind + " memory") +
         (memory.map_at == 0 ? "" : fmt::format(" at {:#x}", memory.map_at));
}

std::string finding_words(const Finding& finding, const Result& example, bool colour) {
  const Judgement& judgement = example.judgement;
  std::string detail = finding.detail;
  if (detail.starts_with(judgement.rule + ": ")) detail.erase(0, judgement.rule.size() + 2);
  const std::size_t others = finding.subjects.size() - 1;
  const Cell verdict = verdict_cell(judgement.verdict);
  return "\n" + paint(verdict.text, verdict.colour, colour) +
         wrapped(finding.message, "  ", "      ") + wrapped(detail, "      ", "      ") +
         fmt::format("      in {}{}\n      {}\n", example.name,
                     others != 0 ? " and " + count_of(others, "other case") : "",
                     printable(reproducer(finding.reproduce, engine_name(example.engine))));
}

// The features that were not tried are left to "Not covered".
std::string feature_table(const CheckResult& check, bool colour) {
  Table table({{""}, {""}, {""}});
  for (const auto& [feature, passed, failed, skipped] : coverage(check.results)) {
    if (passed + failed == 0) continue;
    table.add({failed == 0 ? Cell("works", Colour::green) : Cell("FAILS", Colour::red), feature,
               fmt::format("{} of {} passed{}", passed, passed + failed,
                           skipped != 0 ? fmt::format(", {} skipped", skipped) : "")});
  }
  const std::string text = table.render(colour);
  return text.empty() ? "" : text + "\n";
}

Json features_json(const CheckResult& check) {
  Json json = Json::array();
  for (const auto& [feature, passed, failed, skipped] : coverage(check.results))
    json.push_back(
        {{"name", feature}, {"passed", passed}, {"failed", failed}, {"skipped", skipped}});
  return json;
}

std::string xml(const std::string& text) {
  std::string escaped;
  for (const char c : printable(text)) {
    const bool plain = std::string_view("<>&\"'").find(c) == std::string_view::npos;
    escaped += plain ? std::string(1, c) : fmt::format("&#{};", static_cast<int>(c));
  }
  return escaped;
}

std::string junit_case(const CheckResult& check, const Result& result) {
  const Judgement& judgement = result.judgement;
  const std::string detail = xml(judgement.detail);
  std::string body;
  if (judgement.verdict == Verdict::fail)
    body = fmt::format("<failure message=\"{}\">{}</failure>", detail,
                       result.reproduce.empty()
                           ? ""
                           : xml(reproducer(result.reproduce, engine_name(result.engine))));
  else if (judgement.verdict == Verdict::skip)
    body = fmt::format("<skipped message=\"{}\"/>", detail);
  else if (judgement.verdict == Verdict::note)
    body = fmt::format("<system-out>note: {}</system-out>", detail);
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n",
                     xml(check.name()), xml(result.name), body);
}

Json answers_json(const std::vector<Answer>& answers) {
  Json json = Json::object();
  for (const Answer& one : answers) json[one.subject] = one.answer;
  return json;
}

Json result_json(const CheckResult& check, const Result& result) {
  const Case* const known = find_in(all_cases(), result.name, &Case::name);
  return {{"name", result.name},
          {"about", known ? known->about : ""},
          {"device", check.name()},
          {"verdict", verdict_name(result.judgement.verdict)},
          {"detail", result.judgement.detail},
          {"remark", result.judgement.remark},
          {"reproduce", result.reproduce},
          {"engine", engine_name(result.engine)}};
}

std::optional<Verdict> verdict_before(const Expectation& expected, const std::string& device,
                                      const std::string& name, bool chosen) {
  // Device names differ between hosts, so a file with one device serves for the chosen one.
  const bool any_name = expected.size() == 1 && (chosen || expected.contains(""));
  const auto known = any_name ? expected.begin() : expected.find(device);
  if (known == expected.end() || !known->second.contains(name)) return std::nullopt;
  return known->second.at(name);
}

}  // namespace

std::string summary(const CheckResult& check, bool colour) {
  std::string text = wrapped(
      fmt::format(
          "krpingctl {} checked {} {}{}: {} passed, {} failed, {} noted, {} skipped, in {:.0f} s.",
          check.version, host_words(check.local),
          check.device.direct     ? "by loopback, without RDMA CM"
          : check.device.loopback ? "by loopback"
                                  : "against " + host_words(check.peer),
          memory_words(check.device.memory), count(check, Verdict::pass),
          count(check, Verdict::fail), count(check, Verdict::note), count(check, Verdict::skip),
          check.seconds),
      "", "");
  for (const Finding& finding : check.findings)
    text += finding_words(finding, check.example_of(finding), colour);
  text += "\n" + feature_table(check, colour);
  for (const Result& result : check.results)
    if (!result.judgement.remark.empty())
      text += wrapped(result.name + ": " + result.judgement.remark, "", "  ");
  if (!check.explored.empty()) text += wrapped(check.explored, "", "  ");
  for (const Answer& one : check.reach)
    text += wrapped(fmt::format("The {} {}.", one.subject, one.answer), "", "  ");
  for (const auto& [subject, answer, why] : check.storage)
    text += fmt::format("Will {} work? {}{}\n", subject, answer == "unknown" ? "not known" : answer,
                        why.empty() ? "" : ": " + why);
  if (check.unfinished)
    text += wrapped(fmt::format("Not finished: {}.", check.unfinished->what()), "", "  ");
  text += "Not covered:\n";
  for (const std::string& line : check.not_covered) text += wrapped(line, "- ", "  ");
  return text;
}

std::string case_table(const CheckResult& check, bool colour) {
  Table table({{""}, {""}, {""}});
  for (const auto& [name, reproduce, judgement, engine] : check.results)
    table.add({verdict_cell(judgement.verdict), name, judgement.detail});
  return table.render(colour) + "\n";
}

std::string junit(std::vector<CheckResult> checks, const std::optional<Error>& error) {
  if (checks.empty()) checks.emplace_back();
  const auto is_unfinished = [](const CheckResult& one) { return one.unfinished.has_value(); };
  // The cases' own verdicts already show the error "fault", but no other.
  if (error && error->code != "fault" && std::ranges::none_of(checks, is_unfinished))
    checks.back().unfinished = error;
  for (CheckResult& check : checks) {
    for (Result& result : check.results)
      if (check.known_failures.contains(result.name))
        result.judgement = {.verdict = Verdict::skip,
                            .detail = "fails as expected: " + result.judgement.detail};
    if (const auto& why = check.unfinished)
      check.results.push_back({"check", "", {.verdict = Verdict::fail, .detail = why->what()}});
  }

  std::string text = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n";
  for (const CheckResult& check : checks) {
    text += fmt::format(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\" "
        "time=\"{:.3f}\">\n",
        xml(check.name()), check.results.size(), count(check, Verdict::fail),
        count(check, Verdict::skip), check.seconds);
    for (const Result& result : check.results) text += junit_case(check, result);
    text += "  </testsuite>\n";
  }
  return text + "</testsuites>\n";
}

void record(Output& out, const CheckResult& check) {
  Json& json = out.json();
  json["version"] = check.version;
  for (const char* key : {"devices", "causes", "cases"}) json.emplace(key, Json::array());
  json["devices"].push_back({{"name", check.name()},
                             {"local", host_json(check.local)},
                             {"peer", host_json(check.peer)},
                             {"features", features_json(check)},
                             {"reach", answers_json(check.reach)},
                             {"storage", answers_json(check.storage)},
                             {"not_covered", check.not_covered},
                             {"connect", check.device.direct ? "direct" : "cm"},
                             {"seconds", check.seconds},
                             {"summary", summary(check, false)}});
  for (const Finding& finding : check.findings) {
    Json& cause = json["causes"].emplace_back(result_json(check, check.example_of(finding)));
    cause.update({{"detail", finding.detail},
                  {"reproduce", finding.reproduce},
                  {"cause", finding.message},
                  {"cases", finding.subjects}});
  }
  for (const Result& result : check.results) json["cases"].push_back(result_json(check, result));
}

Expectation expectation_of(const Saved& saved) {
  Expectation expected;
  for (const Node& one : saved["cases"].items())
    expected[one["device"].text_or()][one["name"].text()] = read_verdict(one["verdict"]);
  if (expected.empty())
    throw usage_error(in_quotes(saved.name()) + " holds no cases of a check",
                      "make it with: krpingctl check --json > FILE");
  return expected;
}

std::optional<Error> compare(const Expectation& expected, std::vector<CheckResult>& checks,
                             bool chosen, bool interrupted, Output& out) {
  Json& json = out.json();
  for (const char* key : {"worse", "better"}) json[key] = Json::array();
  std::string worse, better;
  for (CheckResult& check : checks) {
    for (const Result& result : check.results) {
      const Verdict now = result.judgement.verdict;
      const auto before = verdict_before(expected, check.name(), result.name, chosen);
      const bool is_worse = now > before.value_or(Verdict::skip);
      const bool is_better = before && now < *before && now != Verdict::skip;
      if (now == Verdict::fail && !is_worse) check.known_failures.insert(result.name);
      if (result.judgement.untried || !(is_worse || is_better)) continue;
      const char* key = is_worse ? "worse" : "better";
      json[key].push_back({{"name", result.name},
                           {"device", check.name()},
                           {"expected", before ? Json(verdict_name(*before)) : Json()},
                           {"verdict", verdict_name(now)}});
      (is_worse ? worse : better) +=
          fmt::format("{}: {} {}: {}, was {}\n", key, printable(check.name()), result.name,
                      verdict_name(now), before ? verdict_name(*before) : "not run");
    }
  }
  std::string text = worse + better;
  std::vector<std::string> gone;
  for (const auto& [device, verdicts] : expected) {
    if (chosen || interrupted || device.empty() || contains(checks, device, &CheckResult::name))
      continue;
    gone.push_back(device);
    text += fmt::format("worse: {} was not checked\n", printable(device));
  }
  json["gone"] = gone;
  out.print("\n" + (text.empty() ? "No verdict is worse or better than expected.\n" : text));

  if (!worse.empty())
    return Error(ExitCode::fault, "worse",
                 count_of(json["worse"].size(), "verdict") + " got worse than expected",
                 "run those cases with --only, or their reproducers");
  if (gone.empty()) return std::nullopt;
  return Error(ExitCode::fault, "worse",
               "--expect has " + join(gone, ", ") + ", which could not be checked here",
               "krpingctl doctor tells why a device is gone or down; name one to check it alone");
}

}  // namespace krping::check
