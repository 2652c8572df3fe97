// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/style.hpp"

#include <fmt/format.h>

#include <array>

#include "uapi/krping_wire.h"

namespace krping {
namespace {

constexpr std::uint64_t kMostRepeats = 1000;

Step step_for(const krp_spec& spec, krp_engine engine) {
  return make_step(options_of(spec), engine);
}

void add_legs(std::vector<Step>& steps, krp_spec io, krp_engine engine) {
  const auto mode = static_cast<krp_mode>(io.mode);
  if (krp_mode_is(mode, KRP_MODE_REREGISTERS)) {
    krp_spec reg = io;
    reg.test = KRP_TEST_REG;
    reg.op = KRP_OP_NONE;
    steps.push_back(step_for(reg, engine));
    reg.tx_depth = 1;
    steps.push_back(step_for(reg, engine));
  }
  if (mode == KRP_MODE_MW) return;  // a window has no local key to WRITE from
  if (!krp_mode_is(mode, KRP_MODE_REGISTERS_ONCE)) io.flags |= KRP_REQ_REG_PER_IO;
  steps.push_back(step_for(io, engine));
}

}  // namespace

std::vector<Flag> style_flags() {
  return {{"repeat", "N", "Run it all N times over, and show the medians and their spread"},
          {"csv", "", "Print a line of CSV for each run"}};
}

SweepStyle style_of(const Arguments& args, const Plan& plan) {
  SweepStyle style{args.number_within("repeat", 1, kMostRepeats), args.has("csv"),
                   args.has("table")};
  if (style.csv && args.has("json"))
    throw usage_error("--csv and --json contradict each other",
                      "save the JSON, from which krpingctl report --csv makes the CSV");
  if ((style.repeat > 1 || style.modes_table) && krp_spec_is_endless(&plan.steps.front().spec))
    throw usage_error("an endless run would never reach the next",
                      "give it a count or a duration above 0");
  return style;
}

Flag modes_table_flag() {
  return {"table", "", "Which mode to use: rate, latency and bandwidth of each, by page count"};
}

Plan plan_modes_table(Arguments args, krp_engine engine, const Route& route) {
  for (const char* flag : {"validate", "random-size"})
    if (args.has(flag))
      throw usage_error(fmt::format("--table and --{} do not go together", flag),
                        "keep one of them");
  if (args.number("tx-depth") == 1U)
    throw usage_error("--table times one registration in flight by itself",
                      "drop --tx-depth, or give it a value above 1");
  args.flags.try_emplace("mem-mode", std::vector<std::string>{"all"});
  args.flags.try_emplace("size", std::vector<std::string>{"4K,64K,1M"});
  if (!args.has("count")) args.flags.try_emplace("duration", std::vector<std::string>{"1"});

  Plan plan = plan_client(KRP_TEST_BW, args, engine, route);
  for (const Step& step : std::exchange(plan.steps, {})) add_legs(plan.steps, step.spec, engine);
  return plan;
}

}  // namespace krping
