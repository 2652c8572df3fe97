// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a check builds on the model: its cases, causes, answers and files, without a device.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "check/check.hpp"
#include "check/verbs.hpp"
#include "tool/support.hpp"

namespace krping::check {
namespace {

using namespace test;

Device any_device() {
  Device device{.global_key = true, .dangerous = true};
  for (std::uint64_t& limit : device.limits.value)
    limit = *rc::gen::element<u64>(4, 6, 30, 128, 511, 65536, 1U << 31);
  device.limits.value[KRP_LIMIT_CAN] = within(0, 255);
  device.atomic_access = device.limits.can(KRP_CAN_ATOMIC);
  device.why_no_atomics = device.atomic_access ? "" : "none";
  device.kernel_target = device.is_kernel();
  device.limits.value[KRP_LIMIT_INLINE] = *rc::gen::element(0, 16, 1024);
  device.huge_pages = {2 << 20, 500, *rc::gen::element<u64>(0, 16, 500)};
  if (!device.is_kernel())
    device.memory = {*rc::gen::element<std::string>("", "shm-huge"),
                     *rc::gen::element(0U, 1U << 30)};
  return device;
}

RC_GTEST_PROP(Catalogue, HasTheSameNamesAndOnlyValidStringsForAnyDevice, ()) {
  const std::vector<Case>& named = all_cases();
  const Device device = any_device();
  const std::vector<Case> cases = catalogue(device);
  RC_ASSERT(cases.size() == named.size());
  const std::size_t i = within(0, static_cast<int>(cases.size()) - 1);
  RC_ASSERT(cases[i].name == named[i].name);
  RC_ASSERT(std::count_if(cases.begin(), cases.end(),
                          [&](const Case& other) { return other.name == cases[i].name; }) == 1);
  if (!cases[i].why_not.empty()) return;
  const std::string options = "loopback,addr=192.0.2.1," + cases[i].options;
  krp_spec spec{};
  krp_failure failure{};
  const bool kernel = device.is_kernel() && !cases[i].in_userspace;
  krp_options_parse(&spec, options.data(), options.size(),
                    kernel ? KRP_ENGINE_KERNEL : KRP_ENGINE_USER, &failure);
  RC_ASSERT(std::string(failure.cause).empty());
}

Device with_pages(u64 client, u64 target) {
  Device device{.pages = {client, target}, .kernel_target = true, .global_key = true};
  device.limits.value.fill(256);
  device.limits.value[KRP_LIMIT_CAN] = KRP_CAN_KERNEL | KRP_CAN_FAST_REG | KRP_CAN_GAPS;
  device.limits.value[KRP_LIMIT_PAGE_SIZES] = client & target;
  return device;
}

void expect_own_pages(const Device& device, const std::string& steps) {
  const auto program = Program::parse(steps);
  ASSERT_TRUE(program) << steps;
  for (const krp_probe_step& step : program->steps()) {
    if (step.verb != KRP_DO_REG || step.layout.len == 0) continue;
    EXPECT_EQ(step.layout.page, device.pages.at(at_target(step.region))) << steps;
    EXPECT_TRUE(krp_layout_is_valid(&step.layout, &program->setup(at_target(step.region))));
  }
}

TEST(Catalogue, MapsEachEndsRegionsWithThePagesThatItHas) {
  const std::vector<Case> usual = catalogue(with_pages(4096, 4096));
  for (const Device& device : {with_pages(65536, 65536), with_pages(16384, 16384),
                               with_pages(4096, 65536), with_pages(65536, 4096)}) {
    const std::vector<Case> cases = catalogue(device);
    for (std::size_t i = 0; i < cases.size(); i++) {
      if (matches({"layout/page-size"}, cases[i].name)) continue;
      EXPECT_EQ(cases[i].why_not, usual[i].why_not) << cases[i].name;
      const std::size_t at = cases[i].options.find("probe=");
      if (cases[i].why_not.empty() && at != std::string::npos)
        expect_own_pages(device, cases[i].options.substr(at + std::strlen("probe=")));
    }
    for (u64 number = 0; number < 20; number++)
      expect_own_pages(device, random_probe(device, 1, number));
  }
}

TEST(Catalogue, KeepsItsLayoutsAroundTheBoundariesOfLargerPages) {
  const Device device = with_pages(65536, 65536);
  EXPECT_EQ(device.fitted(stretched("reg:a:at=4095:len=4098:hole=4K/inv:a+reg:a", 65536)),
            "reg:a:at=65535:len=65538:hole=64K:page=64K/inv:a+reg:a");
}

TEST(Catalogue, TakesTheSmallestPagesFrom4KUp) {
  Limits limits;
  for (const auto& [sizes, page] :
       {std::pair<u64, u64>{0, 4096}, {~0ULL, 4096}, {0x210200, 65536}}) {
    limits.value[KRP_LIMIT_PAGE_SIZES] = sizes;
    EXPECT_EQ(limits.page(), page);
  }
}

TEST(Catalogue, AsksForTheHugePagesOfTheEndsOnThisHost) {
  Device device{.huge_pages = {.size = 2 << 20, .total = 20, .spare = 15}};
  EXPECT_THAT(lacks_huge_pages(device, "SHM_HUGE", 16 << 20), HasSubstr("nr_hugepages=133'"));
  EXPECT_EQ(lacks_huge_pages(device, "thp", 16 << 20), "");
  device.loopback = false;
  EXPECT_EQ(lacks_huge_pages(device, "hugetlb", 16 << 20), "");
  EXPECT_THAT(lacks_huge_pages(device, "hugetlb", 128 << 20), HasSubstr("nr_hugepages=69'"));
}

RC_GTEST_PROP(Explore, ASeedAndANumberGiveOneProbe, (u64 seed, u64 number)) {
  const Device device = any_device();
  RC_ASSERT(random_probe(device, seed, number) == random_probe(device, seed, number));
  RC_ASSERT(random_probe(device, seed, number) != random_probe(device, seed, number + 1));
}

TEST(Explore, ShrinkingLeavesOnlyWhatTheFaultNeeds) {
  const auto shows = [](const std::string& probe) {
    return probe.find("back") != std::string::npos && probe.find("read") != std::string::npos;
  };
  EXPECT_EQ(shrink("setup:srq/reg:a:len=9000:at=5:back/reg:y:len=1/reg:x:len=64K:hole=4K/loop:n=9"
                   "/send:a:y+read:a:x:quiet:to=77/end/drain",
                   6, shows, 100),
            "reg:a:len=1:back/reg:x:len=1/read:a:x");
}

TEST(Explore, ShrinkingNeverTriesTheEmptySgesThatCrashSiw) {
  const auto shows = [](const std::string& probe) { return probe.ends_with("sges=3"); };
  EXPECT_EQ(shrink("reg:a:len=500/reg:x:len=500/write:a:x:len=500:sges=3", 2, shows, 200),
            "reg:a:len=4/reg:x:len=4/write:a:x:sges=3");
}

TEST(Catalogue, KeepsLargePagesFromADriverThatIgnoresTheirSize) {
  Device device{.quirks = krp_quirks_of("erdma")};
  device.limits.value.fill(~0ULL);
  const auto why_not = [&] {
    const std::vector<Case> cases = catalogue(device);
    return std::ranges::find(cases, "layout/page-size/2M", &Case::name)->why_not;
  };
  EXPECT_THAT(why_not(), HasSubstr("--dangerous"));
  device.limits.value[KRP_LIMIT_INLINE] = 0;
  for (u64 number = 0; number < 20; number++)
    EXPECT_EQ(random_probe(device, 1, number).find("page="), std::string::npos);
  device.dangerous = true;
  EXPECT_EQ(why_not(), "");
}

Result result_of(const std::string& name, Verdict verdict, Traits traits = 0) {
  Result result{name, "", {.verdict = verdict, .rule = "rule of " + name, .traits = traits}};
  if (verdict == Verdict::pass) result.judgement.cleared = {traits};
  return result;
}

TEST(Findings, OneCauseIsOneFindingAndTheReachIsNamed) {
  const Traits key = bit(Trait::dma_key);
  const Traits high = bit(Trait::high);
  const Traits ops = bit(Trait::write) | bit(Trait::send);
  const std::vector results{
      result_of("dma/local/low/write", Verdict::pass, key | ops),
      result_of("layout/memory-high", Verdict::pass, high | ops),
      result_of("dma/local/high/write", Verdict::fail, key | high | bit(Trait::write)),
      result_of("dma/local/high/recv", Verdict::fail, key | high | bit(Trait::send)),
      result_of("storage/nfs/calls", Verdict::fail)};
  const Findings findings = group(results);
  ASSERT_EQ(findings.size(), 2);
  EXPECT_THAT(findings[0].message, HasSubstr("with memory above 4 GiB and the local DMA key"));
  EXPECT_EQ(findings[0].subjects.size(), 2);
  EXPECT_THAT(reach(results, {}).at(0).answer, HasSubstr("0 to 4 GiB - 1 only; use fast_reg"));
}

TEST(Findings, NoTraitIsNamedWhileAnotherWouldDoAsWell) {
  const Traits odd = bit(Trait::odd_length) | bit(Trait::read);
  std::vector results{result_of("order/fenced-read", Verdict::fail, odd | bit(Trait::fenced))};
  EXPECT_THAT(group(results).at(0).message, testing::Not(HasSubstr(", with")));
  results.push_back(result_of("transfer/read/small", Verdict::pass, odd));
  EXPECT_THAT(group(results).at(0).message, HasSubstr("fence"));
}

TEST(Findings, AKeyIsNotBlamedForABadPageList) {
  const Traits keyed = bit(Trait::dma_key) | bit(Trait::write);
  const Traits paged = bit(Trait::pages) | bit(Trait::write);
  std::vector results{result_of("storage/nvme/commands", Verdict::pass, keyed),
                      result_of("dma/local/low/write", Verdict::fail, keyed | paged),
                      result_of("layout/pages/few", Verdict::fail, paged),
                      result_of("memory/16M/any-address", Verdict::pass, paged)};
  results.back().engine = KRP_ENGINE_USER;
  ASSERT_EQ(group(results).size(), 1);
  EXPECT_THAT(group(results)[0].message, HasSubstr("with bytes beyond a region's first page"));
  EXPECT_THAT(reach(results, {}).at(0).answer, HasSubstr("fail for another cause"));
}

TEST(Catalogue, DescribesEveryCaseAndCountsItUnderAFeature) {
  for (const Case& one : all_cases()) {
    EXPECT_NE(one.about, "") << one.name;
    EXPECT_TRUE(contains(coverage({result_of(one.name, Verdict::pass)}), 1U, &Coverage::passed))
        << one.name;
  }
}

TEST(Catalogue, AWordFindsCasesUnlessItNamesSome) {
  const auto picks = [](const char* word, const char* name) {
    return is_chosen({word}, *find_in(all_cases(), name, &Case::name));
  };
  EXPECT_TRUE(picks("srq", "limits/srq"));
  EXPECT_TRUE(picks("srq", "storage/nvme/shared-receive-queue"));
  EXPECT_FALSE(picks("srq", "limits/cq"));
  EXPECT_FALSE(picks("memory", "layout/memory-high"));
}

// Of NVMe-oF and NFS, after a whole check in which only `changed` did not pass.
std::string storage_with(const Result& changed) {
  std::vector<Result> results{changed};
  for (const Case& one : all_cases())
    if (one.name != changed.name) results.push_back(result_of(one.name, Verdict::pass));
  return storage(results).at(0).answer + " " + storage(results).at(1).answer;
}

TEST(Storage, WorksOnlyIfNothingThatItDoesHasFailed) {
  const auto failing = [](const char* name, Traits traits = 0) {
    return storage_with(result_of(name, Verdict::fail, traits));
  };
  const Traits write = bit(Trait::write);
  for (const char* name :
       {"keys/remap", "limits/full-queues", "protection/rights/read", "explore/1"})
    EXPECT_EQ(failing(name, write), "no no") << name;
  for (const char* name : {"keys/invalidated/write", "errors/flush/remote", "kernel-log"})
    EXPECT_EQ(failing(name), "no no") << name;
  EXPECT_EQ(failing("storage/nvme/shared-receive-queue", bit(Trait::srq)), "no yes");

  EXPECT_EQ(failing("protection/rights/read"), "yes yes");
  EXPECT_EQ(failing("address/zero", write | bit(Trait::zero_address)), "yes yes");
  EXPECT_EQ(failing("transfer/fetch-and-add", bit(Trait::atomic)), "yes yes");
}

TEST(Storage, IsNotKnownIfTooLittleWasTried) {
  Result skipped = result_of("keys/remap", Verdict::skip);
  EXPECT_EQ(storage_with(skipped), "yes yes");
  skipped.judgement.untried = true;
  EXPECT_EQ(storage_with(skipped), "unknown unknown");
  EXPECT_EQ(storage_with(result_of("storage/nvme/commands", Verdict::skip)), "unknown yes");

  std::vector<Result> own;
  for (const Case& one : all_cases())
    if (one.name.starts_with("storage/")) own.push_back(result_of(one.name, Verdict::pass));
  EXPECT_THAT(summary({.storage = storage(own)}, false), HasSubstr("Will NVMe-oF work? not known"));
}

// A device on which every run passes, except perhaps the atomic with which a check begins.
class FakeDevice : public Engine {
 public:
  explicit FakeDevice(bool trial_fails) : trial_fails_(trial_fails) {}

  CheckResult check(std::vector<std::string> only) {
    const Interrupts interrupts;
    const std::optional<OutputFile> no_log;
    Runner runner(*this, {"loopback", KRP_ENGINE_USER, 1, no_log, interrupts});
    return check_device(runner, {.only = std::move(only)});
  }

  Run start(const std::string& options, bool /*detached*/) override {
    options_ = options;
    return {.id = 1};
  }
  Run get(RunId id) override {
    Run run{.id = id, .probe_log = std::make_shared<krp_probe_log>()};
    krp_result& result = run.result;
    result.probe = run.probe_log.get();
    result.state = KRP_STATE_FINISHED;
    result.spec.role = KRP_ROLE_LOOPBACK;
    for (const u8 target : {0, 1})
      result.probe->seen[result.probe->count++] = {
          .kind = KRP_SEEN_LIMIT,
          .target = target,
          .code = KRP_LIMIT_CAN,
          .value = KRP_CAN_KERNEL | KRP_CAN_FAST_REG | KRP_CAN_ATOMIC};
    if (trial_fails_ && options_.ends_with("reg:x:len=8/add:a:x")) result.failure.err = -EIO;
    return run;
  }
  void stop(RunId /*id*/) override {}
  std::vector<RunId> wait(std::chrono::milliseconds /*limit*/) override { return {1}; }

 private:
  bool trial_fails_;
  std::string options_;
};

TEST(Check, AnAtomicThatFailedOnceFailsTheCheck) {
  for (const char* only : {"transfer/*-and-*", "protection/rights/atomic"}) {
    EXPECT_THAT(FakeDevice(false).check({only}).findings, ElementsAre()) << only;
    const CheckResult check = FakeDevice(true).check({only});
    ASSERT_EQ(check.findings.size(), 1) << only;
    EXPECT_EQ(check.findings[0].id, "transfer/fetch-and-add/trial");
    EXPECT_EQ(check.findings[0].severity, Severity::error);
  }
  EXPECT_THAT(FakeDevice(true).check({"limits/cq"}).findings, ElementsAre());
}

TEST(Check, WorksOutItsAnswersOnceForEveryOutput) {
  CheckResult check = FakeDevice(false).check({});
  ASSERT_EQ(check.storage.at(0).answer, "yes");
  check.results.clear();
  EXPECT_THAT(summary(check, false), HasSubstr("Will NVMe-oF work? yes"));
  const Capture text;
  Output out({text.stream(), text.stream()}, true);
  record(out, check);
  EXPECT_EQ(out.json()["devices"][0]["storage"]["NVMe-oF"], "yes");
}

TEST(Check, SaysWhatWorksAndWhatWasNotTried) {
  CheckResult check = FakeDevice(true).check({"transfer/*-and-*", "transfer/empty"});
  check.version = "1.2";
  check.results.back().judgement.remark = "it got far";
  const std::string text = summary(check, false);
  EXPECT_THAT(text, testing::StartsWith("krpingctl 1.2 "));
  EXPECT_THAT(text,
              testing::ContainsRegex("FAILS +Atomics +2 of 3 passed\nworks +WRITE, READ and SEND"));
  EXPECT_THAT(text, testing::Not(HasSubstr("Page lists")));
  EXPECT_THAT(text, HasSubstr(": it got far"));
  EXPECT_THAT(text, HasSubstr("device reset"));
}

TEST(Check, GivesACauseWithItsExampleInJson) {
  const Capture text;
  Output out({text.stream(), text.stream()}, true);
  record(out, FakeDevice(false).check({"limits/cq"}));
  EXPECT_EQ(out.json()["causes"], Json::array());
  record(out, FakeDevice(true).check({"protection/rights/atomic"}));
  EXPECT_EQ(out.json()["devices"].size(), 2);
  const Json& cause = out.json()["causes"].at(0);
  EXPECT_EQ(cause.at("verdict"), "fail");
  EXPECT_EQ(cause.at("cause"), "a run ends with EIO");
  EXPECT_EQ(cause.at("cases"), Json::array({cause.at("name")}));
  EXPECT_THAT(cause.at("reproduce").get<std::string>(), HasSubstr("/add:a:x"));
}

std::string changes(const Expectation& expected, const CheckResult& check, bool chosen) {
  const Capture text;
  Output out({text.stream(), text.stream()}, false);
  std::vector checks{check};
  const bool failed = compare(expected, checks, chosen, false, out).has_value();
  EXPECT_EQ(failed, text.text().starts_with("\nworse"));
  return text.text().substr(1);
}

TEST(Expectation, TellsWorseFromBetter) {
  const Expectation expected = expectation_of(
      Saved("file", R"({"schema":1,"cases":[)"
                    R"({"name":"a","verdict":"pass"},{"name":"b","verdict":"fail"},)"
                    R"({"name":"c","verdict":"fail"},{"name":"d","verdict":"fail"}]})"));
  CheckResult check;
  check.results = {result_of("a", Verdict::note), result_of("b", Verdict::pass),
                   result_of("c", Verdict::fail), result_of("d", Verdict::skip),
                   result_of("e", Verdict::fail), result_of("f", Verdict::pass)};
  EXPECT_EQ(
      changes(expected, check, false),
      "worse:  a: note, was pass\nworse:  e: fail, was not run\nbetter:  b: pass, was fail\n");
}

TEST(Expectation, OneDeviceStandsForAnotherOnlyIfItIsChosen) {
  const Expectation expected = expectation_of(
      Saved("file", R"({"schema":1,"cases":[{"name":"a","device":"rxe0","verdict":"fail"}]})"));
  CheckResult check{.results = {result_of("a", Verdict::fail)}};
  copy_text(check.local.device, "siw0");
  EXPECT_EQ(changes(expected, check, false),
            "worse: siw0 a: fail, was not run\nworse: rxe0 was not checked\n");
  EXPECT_THAT(changes(expected, check, true), HasSubstr("No verdict is worse"));
}

TEST(Expectation, ADamagedFileIsAUsageError) {
  for (const std::string cases : {"null", "[]", "[7]", R"([{"name":"a"}])",
                                  R"([{"verdict":"pass"}])", R"([{"name":"a","verdict":"ok"}])"}) {
    const Saved saved("file", R"({"schema":1,"cases":)" + cases + "}");
    EXPECT_EQ(error_from([&] { expectation_of(saved); }).exit, ExitCode::usage) << cases;
  }
}

TEST(Junit, KeepsAPeersTextAsText) {
  CheckResult check;
  check.results = {{"a", "", {.verdict = Verdict::fail, .detail = "\"/><x>&\x01"}}};
  EXPECT_THAT(junit({check}, std::nullopt),
              HasSubstr(R"(message="&#34;/&#62;&#60;x&#62;&#38;\x01")"));
}

TEST(KernelLog, AWarningFailsACaseButAnErrorCompletionDoesNot) {
  EXPECT_TRUE(is_kernel_warning("WARNING: CPU: 0 PID: 7 at rxe_mr.c:88"));
  EXPECT_TRUE(is_kernel_warning("INFO: trying to register non-static key."));
  EXPECT_TRUE(is_kernel_warning("arm-smmu-v3 arm-smmu-v3.0.auto: event 0x10 received:"));
  EXPECT_TRUE(
      is_kernel_warning("arm-smmu 5000000.iommu: Unhandled context fault: fsr=0x402, iova=0x0"));
  EXPECT_TRUE(
      is_kernel_warning("Unable to handle kernel NULL pointer dereference at virtual address 8"));
  EXPECT_FALSE(
      is_kernel_warning("arm-smmu-v3 arm-smmu-v3.0.auto: allocated 32768 entries for evtq"));
  EXPECT_FALSE(is_kernel_warning("rxe0: qp#59 make_send_cqe: non-flush error status = 10"));
  Judgement judgement;
  add_warning(judgement, "BUG: KASAN");
  EXPECT_EQ(judgement.verdict, Verdict::fail);
  EXPECT_THAT(judgement.warnings, ElementsAre("BUG: KASAN"));
  // The check reports this one separately, since the case fails without it too.
  Judgement failed{.verdict = Verdict::fail};
  add_warning(failed, "BUG: KASAN");
  EXPECT_THAT(failed.warnings, ElementsAre());
}

}  // namespace
}  // namespace krping::check
