// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Writes a check as JSON, and reads one back. docs/check.md lists the keys.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "check/report.hpp"
#include "engine/engines.hpp"
#include "run/json.hpp"

namespace krping::check {
namespace {

Json answers_json(const std::vector<Answer>& answers) {
  Json json = Json::object();
  for (const auto& [subject, answer] : answers) json[subject] = answer;
  return json;
}

Json result_json(const Survey& survey, const Result& result) {
  Json json;
  json["name"] = result.name;
  json["device"] = survey.name();
  json["verdict"] = name_of(result.judgement.verdict);
  json["detail"] = result.judgement.detail;
  json["reproduce"] = result.reproduce;
  json["engine"] = engine_name(result.engine);
  return json;
}

Json device_json(const Survey& survey) {
  Json json;
  json["name"] = survey.name();
  json["local"] = host_json(survey.local);
  json["peer"] = host_json(survey.peer);
  json["reach"] = answers_json(reach(survey.results, survey.device));
  json["storage"] = answers_json(storage(survey.results));
  json["not_covered"] = survey.not_covered;
  json["seconds"] = survey.seconds;
  json["summary"] = summary(survey, false);
  return json;
}

std::string text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

}  // namespace

void record(Output& out, const std::vector<Survey>& surveys) {
  Json devices = Json::array();
  Json causes = Json::array();
  Json cases = Json::array();
  for (const Survey& survey : surveys) {
    devices.push_back(device_json(survey));
    for (const Finding& finding : survey.findings) {
      causes.push_back(result_json(survey, finding.example));
      causes.back()["cause"] = finding.cause;
      causes.back()["cases"] = finding.cases;
    }
    for (const Result& result : survey.results) cases.push_back(result_json(survey, result));
  }
  out.json()["devices"] = devices;
  out.json()["causes"] = causes;
  out.json()["cases"] = cases;
}

void record(Output& out, const Judgement& judgement) {
  out.set("verdict", name_of(judgement.verdict));
  out.set("detail", judgement.detail);
}

void record(Output& out, const Changes& changes) {
  for (const auto& [key, list] :
       {std::pair{"worse", &changes.worse}, {"better", &changes.better}}) {
    Json all = Json::array();
    for (const Change& change : *list) {
      Json& json = all.emplace_back();
      json["name"] = change.name;
      json["device"] = change.device;
      json["expected"] = change.before ? Json(name_of(*change.before)) : Json();
      json["verdict"] = name_of(change.now);
    }
    out.json()[key] = all;
  }
}

Expectation::Expectation(const std::string& text, const std::string& source) {
  const auto bad = [&](const std::string& why) {
    return usage_error(fmt::format("{} {}", in_quotes(source), why),
                       "make it with: krpingctl check --json > FILE");
  };
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw bad("is saved as UTF-16, and must be UTF-8");
  Json json;
  try {
    // Copying and freeing a value recurse as deep as it nests.
    json = Json::parse(text, [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth > 32) throw bad("nests deeper than any result");
      return true;
    });
  } catch (const Json::parse_error& error) {
    throw bad(fmt::format("is not JSON, or is cut short, at byte {}", error.byte));
  } catch (const Json::exception&) {
    throw bad("holds a number that is out of range");
  }
  const auto cases = json.find("cases");
  if (cases == json.end() || !cases->is_array() || cases->empty())
    throw bad("holds no cases of a check");
  for (const Json& one : *cases) {
    const std::string name = text_at(one, "name");
    const auto verdict = verdict_named(text_at(one, "verdict"));
    if (name.empty() || !verdict)
      throw bad("has a case without a name, or a verdict of pass, fail, skip or note");
    by_device_[text_at(one, "device")][name] = *verdict;
  }
}

Changes Expectation::compare(const std::vector<Survey>& surveys) const {
  Changes changes;
  for (const Survey& survey : surveys) {
    // One device's verdicts serve for another, as names change between hosts.
    auto known = by_device_.find(survey.name());
    if (by_device_.size() == 1) known = by_device_.begin();
    for (const Result& result : survey.results) {
      Change change{survey.name(), result.name, std::nullopt, result.judgement.verdict};
      if (known != by_device_.end() && known->second.contains(result.name))
        change.before = known->second.at(result.name);
      const Verdict before = change.before.value_or(Verdict::skip);
      if (change.now > before)
        changes.worse.push_back(change);
      else if (change.before && change.now < before && change.now != Verdict::skip)
        changes.better.push_back(change);
    }
  }
  return changes;
}

}  // namespace krping::check
