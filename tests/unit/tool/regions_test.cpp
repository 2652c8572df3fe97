// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The language of a probe of regions, and its model, without a device.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cstring>

#include "check/check.hpp"
#include "check/verbs.hpp"
#include "tool/support.hpp"

namespace krping::check {
namespace {

using namespace test;

constexpr u64 kSeed = 0x1234;
constexpr u64 kRoce = KRP_CAN_KERNEL | KRP_CAN_FAST_REG | KRP_CAN_ATOMIC;
constexpr u64 kIwarp = KRP_CAN_KERNEL | KRP_CAN_FAST_REG | KRP_CAN_IWARP;
const std::string kBoth = "reg:a:len=8K/reg:x:len=8K/";

// Plays a device by hand, and reports its memory as an engine does.
class Script {
 public:
  explicit Script(const std::string& probe, u64 can = kRoce)
      : program_(Program::parse(probe).value()) {  // NOLINT(bugprone-unchecked-optional-access)
    for (const u8 target : {0, 1}) {
      for (const auto& [limit, value] : {std::pair<u8, u64>{KRP_LIMIT_SEED, kSeed},
                                         {KRP_LIMIT_CAN, can},
                                         {KRP_LIMIT_PAGES, 16},
                                         {KRP_LIMIT_CQES, 100},
                                         {KRP_LIMIT_WRS, 4063},
                                         {KRP_LIMIT_REGION, ~0ULL}})
        seen_.push_back({.kind = KRP_SEEN_LIMIT, .target = target, .code = limit, .value = value});
      memory_.at(target).resize(program_.setup(target != 0).memory);
    }
    refill();
    for (const krp_probe_step& step : program_.steps()) {
      if (!krp_step_maps(&step) || step.given >> KRP_ARG_PAGES & 1) break;
      add({.kind = KRP_SEEN_MAPPED,
           .at = krp_layout_entries(&step.layout, KRP_PROBE_CHUNK_MAX),
           .len = step.layout.len});
      sent(0, kRegister).batch();
    }
  }

  Script& add(krp_observation one) {
    one.step = step_;
    return add_as_it_is(one);
  }
  Script& add_as_it_is(const krp_observation& one) {
    seen_.push_back(one);
    return *this;
  }
  Script& sent(u32 index, u64 opcode, u8 status = 0, u32 len = 0) {
    return add({KRP_SEEN_SENT, 0, 0, status, index, len, 1, opcode});
  }
  Script& received(u8 status = 0, u32 len = 8) {
    return add({KRP_SEEN_RECEIVED, 1, 0, status, 0, len, 1, kReceive});
  }
  // In the contiguous region that step 0 or 1 made.
  u8* at(int end, int offset) {
    return &memory_.at(end).at(program_.steps()[end].layout.base + offset);
  }
  Script& write(int from, int to, int len) {
    std::memcpy(at(1, to), at(0, from), len);
    return *this;
  }
  Script& written() { return sent(0, kWrite).sent(1, kSend).received(); }
  Script& batch() {
    for (const u8 target : {0, 1}) {
      const std::vector<u8>& memory = memory_.at(target);
      for (krp_observation change{.target = target};
           krp_probe_next_change(kSeed, target != 0, memory.data(), memory.size(),
                                 change.at + change.len, false, &change);)
        add(change);
    }
    refill();
    add({.kind = KRP_SEEN_TURN});
    step_++;
    return *this;
  }
  // What the first receive of the last batch must report.
  u64 first_receive() const {
    Verbs verbs(program_, {limits_in(seen_, false), limits_in(seen_, true)});
    Chain chain;
    for (std::size_t i = 0; i < program_.steps().size(); i++)
      verbs.add(chain, i, program_.steps()[i].layout.len);
    return std::ranges::find_if(chain.requests, &WorkRequest::has_receive)->receive_value;
  }
  Judgement judged() { return judge(program_, batch().seen_); }
  std::string story() { return join(narrate(program_, batch().seen_), "\n"); }
  std::string verdict() {
    const Judgement judgement = judged();
    return fmt::format("{} {}", verdict_name(judgement.verdict), judgement.detail);
  }

 private:
  void refill() {
    for (const bool target : {false, true})
      krp_probe_fill(kSeed, krp_probe_position(target, 0), memory_.at(target).data(),
                     memory_.at(target).size());
  }

  Program program_;
  std::array<std::vector<u8>, 2> memory_;
  std::vector<krp_observation> seen_;
  u8 step_ = 0;
};

RC_GTEST_PROP(Model, PassesExactlyTheRightBytes, ()) {
  const int len = within(1, *rc::gen::element(20, 4000));
  const int from = within(0, 4000);
  const int to = within(0, 4000);
  const std::string probe = kBoth + fmt::format("write:a:x:len={}:at={}:to={}", len, from, to);
  RC_ASSERT(Script(probe).write(from, to, len).written().verdict() == "pass ");

  Script spoiled(probe);
  *spoiled.write(from, to, len).at(within(0, 1), to + within(-20, len + 20)) ^= within(1, 255);
  RC_ASSERT(spoiled.written().judged().rule == "data is wrong");
}

TEST(Model, SaysWhatIsWrongWithTheBytes) {
  const std::string probe = kBoth + "write:a:x:len=5000";
  EXPECT_THAT(Script(probe).write(0, 0, 4096).written().verdict(),
              HasSubstr("byte 4096, which was not written"));
  EXPECT_THAT(Script(probe).write(64, 0, 5000).written().verdict(),
              HasSubstr("byte 0, which holds the source's byte 64"));
  EXPECT_THAT(Script(probe).write(0, 0, 5003).written().verdict(),
              HasSubstr("1 past its destination"));
}

TEST(Model, TellsAProbeAsItsVerbs) {
  const std::string written =
      Script(kBoth + "write:a:x:len=64:to=8").write(0, 8, 64).written().story();
  EXPECT_THAT(written,
              HasSubstr("#1: WRITE of 64 bytes from 0x10000000 to 0x44000008, a.lkey, x.rkey"));
  EXPECT_THAT(written, HasSubstr("receive #1 completed: success, receive, byte_len 8"));
  EXPECT_THAT(written, HasSubstr("64 bytes at x+8, copied from a+0"));
  const std::string refused = Script(kBoth + "read:a:x:age=1").sent(0, 0, 10).story();
  EXPECT_THAT(refused,
              HasSubstr("x.rkey-1\n  initiator  request #1 completed: remote access error"));
}

TEST(Model, BlamesNoLimitForASmallRegion) {
  const krp_observation no{.kind = KRP_SEEN_ERRNO, .code = KRP_CALL_ALLOC, .value = EOPNOTSUPP};
  EXPECT_THAT(Script("reg:a:len=64:pages=1").add(no).verdict(),
              HasSubstr("a region cannot be allocated: ib_alloc_mr() gave EOPNOTSUPP"));
}

TEST(Model, HoldsARefusalToItsTransport) {
  const std::string probe = kBoth + "write:a:x:len=64:age=1";
  const auto refused = [&](u8 status) {
    return Script(probe).sent(0, 0, status).sent(1, 0, 5).received(5);
  };
  EXPECT_EQ(refused(10).verdict(), "pass ");
  EXPECT_THAT(refused(5).verdict(), HasSubstr("fail a remote error is reported as"));
  EXPECT_THAT(refused(10).write(0, 0, 64).verdict(), HasSubstr("fail memory changes although"));
  EXPECT_THAT(Script(probe).written().verdict(), HasSubstr("wrong key byte is accepted"));
  EXPECT_THAT(Script(probe).sent(0, 0, 10).sent(1, kSend).received(5).verdict(),
              HasSubstr("is not flushed"));
  EXPECT_THAT(Script(probe).sent(0, kSwap, 10).sent(1, 0, 5).received(5).verdict(),
              HasSubstr("note an error completion has a misleading opcode"));
  // On iWARP, success means only that it left.
  EXPECT_EQ(Script(probe, kIwarp).sent(0, kWrite).sent(1, kSend).received(5).verdict(), "pass ");
  EXPECT_THAT(Script(probe, kIwarp).written().verdict(), HasSubstr("is accepted"));
}

TEST(Model, LetsOnlyIwarpRefuseASinkWithoutRemoteWrite) {
  const std::string probe = "reg:a:len=8K:rights=l/reg:x:len=8K/read:a:x";
  EXPECT_EQ(Script(probe, kIwarp).sent(0, 0, 4).verdict(), "pass ");
  EXPECT_THAT(Script(probe).sent(0, 0, 4).verdict(), HasSubstr("a valid request fails"));
}

TEST(Model, JudgesARemoteInvalidationByItsReceive) {
  const std::string probe = kBoth + "send:a:x:len=8:inv=x:age=1";
  EXPECT_EQ(Script(probe).sent(0, kSend).received(9).verdict(), "pass ");
  EXPECT_THAT(Script(probe).sent(0, kSend).received().verdict(), HasSubstr("is accepted"));
}

TEST(Model, WantsEachCompletionOnceAndInOrder) {
  const auto two = [] { return Script(kBoth + "read:a:x:len=0:n=2"); };
  EXPECT_EQ(two().sent(0, kRead).sent(1, kRead).verdict(), "pass ");
  EXPECT_THAT(two().sent(1, kRead).sent(0, kRead).verdict(), HasSubstr("out of order"));
  EXPECT_THAT(two().sent(0, kRead).sent(0, kRead).verdict(), HasSubstr("twice"));
  EXPECT_THAT(two().sent(1, kRead).verdict(), HasSubstr("never comes"));
  EXPECT_THAT(two().sent(0, kRead).sent(1, kWrite).verdict(), HasSubstr("wrong opcode"));
  EXPECT_THAT(two().sent(0, kRead).sent(1, kRead, 0, 4).verdict(), HasSubstr("wrong length"));
}

TEST(Model, HoldsADeviceToItsLimitsAndNoFurther) {
  const krp_observation no{.kind = KRP_SEEN_ERRNO, .code = KRP_CALL_MAKE, .value = EINVAL};
  EXPECT_THAT(Script("make:what=cq:n=100").add(no).verdict(), HasSubstr("limit is not true"));
  EXPECT_EQ(Script("make:what=cq:n=101").add(no).verdict(), "pass ");

  const auto mapped = [](const char* probe, u32 entries, u32 len) {
    return Script(probe)
        .add({.kind = KRP_SEEN_MAPPED, .at = entries, .len = len})
        .sent(0, 10)
        .verdict();
  };
  EXPECT_EQ(mapped("reg:a:len=16K:pages=2", 2, 8192), "pass ");
  EXPECT_THAT(mapped("reg:a:len=16K:pages=2", 4, 8192), HasSubstr("misreports"));
  EXPECT_THAT(mapped("reg:a:len=16K:pages=4", 2, 8192), HasSubstr("not mapped whole"));
}

TEST(Model, ExcusesOnlyAQueuePairThatNoStorageDriverNeeds) {
  const krp_observation no{.kind = KRP_SEEN_ERRNO, .code = KRP_CALL_MAKE, .value = ENOMEM};
  EXPECT_THAT(Script("make:what=qp:n=4000").add(no).verdict(), HasSubstr("note "));
  EXPECT_THAT(Script("make:what=qp:n=930").add(no).verdict(), HasSubstr("fail "));
}

TEST(Model, PassesNoProbeThatStoppedShort) {
  EXPECT_THAT(Script("make:what=cq/make:what=cq").verdict(), HasSubstr("skip"));

  const krp_observation no{.kind = KRP_SEEN_ERRNO, .code = KRP_CALL_ALLOC, .value = EINVAL};
  const std::string rest = "/reg:x:len=64/write:a:x";
  EXPECT_THAT(Script("reg:a:len=68K:pages=17" + rest).add(no).verdict(),
              HasSubstr("skip the device may refuse a step: the later steps were not tried"));
  EXPECT_EQ(Script("reg:a:len=68K:pages=17:lax" + rest).add(no).verdict(), "pass ");
  EXPECT_THAT(Script("reg:a:len=8K:rights=l/reg:x:len=8K/read:a:x/send:a:x", kIwarp)
                  .sent(0, 0, 4)
                  .verdict(),
              HasSubstr("skip"));
}

TEST(Model, LetsAPostRefuseOnlyWhatIsWrongAtThatEnd) {
  const auto refused = [](const std::string& steps, u32 request, u64 err,
                          u8 call = KRP_CALL_POST_SEND) {
    krp_observation seen{.kind = KRP_SEEN_ERRNO, .code = call, .at = request, .value = err};
    seen.step = 2 + std::ranges::count(steps, '+');
    return Script(kBoth + steps).add_as_it_is(seen).verdict();
  };
  const std::string bad = "write:a:x:len=64:lage=1";
  const auto not_taken = HasSubstr("fail a valid request is not accepted");
  EXPECT_EQ(refused(bad, 0, EINVAL), "pass ");
  EXPECT_THAT(refused(bad, 0, ENOMEM), HasSubstr("fail a post is refused with the wrong errno"));
  EXPECT_THAT(refused(bad, 0, EOPNOTSUPP), HasSubstr("fail"));
  EXPECT_THAT(refused(bad + "+send:a:x", 1, EINVAL), not_taken);
  EXPECT_THAT(refused("write:a:x:age=1", 0, EINVAL), not_taken);
  EXPECT_THAT(refused("write:a:x:age=1+" + bad, 1, EINVAL), HasSubstr("skip"));
  EXPECT_EQ(refused("add:a:x:to=4", 0, EINVAL), "pass ");
  EXPECT_EQ(refused("send:a:x:age=1", 0, EINVAL, KRP_CALL_POST_RECV), "pass ");
  EXPECT_THAT(refused("send:a:x:lage=1", 0, EINVAL, KRP_CALL_POST_RECV), not_taken);
}

TEST(Model, SkipsWhatADriverAdvertisesAndDoesNotTake) {
  const auto refused = [](const std::string& step, u64 err, u64 can = kRoce) {
    return Script(kBoth + step, can)
        .add({.kind = KRP_SEEN_ERRNO, .code = KRP_CALL_POST_SEND, .value = err})
        .verdict();
  };
  const auto no_atomics = HasSubstr("skip the driver does not accept atomics");
  EXPECT_THAT(refused("add:a:x", EOPNOTSUPP), no_atomics);
  EXPECT_THAT(refused("add:a:x:to=4", EOPNOTSUPP), no_atomics);
  EXPECT_THAT(refused("write:a:x:imm", EINVAL, kIwarp), HasSubstr("skip"));
  EXPECT_THAT(refused("write:a:x:imm", EINVAL), HasSubstr("fail"));
}

TEST(Model, FailsADriverThatTakesOnlySomeAtomics) {
  Judgement judgement =
      Script(kBoth + "cas:a:x")
          .add({.kind = KRP_SEEN_ERRNO, .code = KRP_CALL_POST_SEND, .value = EINVAL})
          .judged();
  require_all_atomics({.why_no_atomics = "refused"}, judgement);
  EXPECT_EQ(judgement.verdict, Verdict::skip);
  require_all_atomics({}, judgement);
  EXPECT_EQ(judgement.verdict, Verdict::fail);
}

TEST(Model, OnlyNotesTheHarmlessHabitsOfAdapters) {
  EXPECT_THAT(Script(kBoth + "inv:a:age=1").sent(0, kInvalidate).verdict(), HasSubstr("note "));
  EXPECT_THAT(Script(kBoth + "inv:a:age=1").sent(0, 0, KRP_WC_GENERAL).verdict(),
              HasSubstr("note a failed key operation is only a general error"));
  EXPECT_THAT(Script(kBoth + "write:a:x:len=0:quiet+write:a:x:len=8:age=1")
                  .sent(0, 0, 10)
                  .sent(1, 0, 5)
                  .sent(2, 0, 5)
                  .received(5)
                  .verdict(),
              HasSubstr("note an error is given to an earlier, unsignalled request"));
}

TEST(Model, JudgesTheDataOfAReadThatHasNoLength) {
  Script script(kBoth + "read:a:x:len=64");
  script.sent(0, kRead);
  EXPECT_THAT(Script(script).verdict(), HasSubstr("fail data is wrong"));
  std::memcpy(script.at(0, 0), script.at(1, 0), 64);
  EXPECT_THAT(script.verdict(), HasSubstr("note a READ's completion has no length"));
}

TEST(Model, BlamesTheFenceWhenAFencedRequestOvertakesARead) {
  const Judgement judgement =
      Script(kBoth + "read:a:x:len=0+read:a:x:len=0:fence").sent(1, kRead).sent(0, kRead).judged();
  EXPECT_EQ(judgement.rule, "a request does not wait for the READ ahead of it");
  EXPECT_EQ(judgement.traits, bit(Trait::fenced));
}

// An adapter completes its requests in order, so only the data shows that it ignores a fence.
TEST(Model, BlamesTheFenceWhenOnlyTheDataShowsIt) {
  const auto judged = [](const std::string& write, int from, int to) {
    Script script(kBoth + "read:a:x:len=64+write:a:x:len=64:" + write);
    script.write(from, to, 64);
    std::memcpy(script.at(0, 0), script.at(1, 0), 64);
    return script.sent(0, kRead, 0, 64).sent(1, kWrite).sent(2, kSend).received().judged();
  };
  // The WRITE sends what the READ was to replace, or replaces what the READ was to fetch.
  for (const Judgement& one : {judged("to=1K:fence", 0, 1024), judged("at=1K:fence", 1024, 0)}) {
    EXPECT_EQ(one.rule, "a request does not wait for the READ ahead of it") << one.detail;
    EXPECT_EQ(one.traits, bit(Trait::fenced));
  }
  EXPECT_EQ(judged("to=1K:fence", 8, 1024).rule, "data is wrong");
  EXPECT_EQ(judged("at=1K:fence", 1032, 0).rule, "data is wrong");
  EXPECT_EQ(judged("at=1K:to=2K:fence", 1024, 0).rule, "data is wrong");
}

TEST(Model, JudgesAWriteWithImmediateDataOnIwarp) {
  const auto with = [](u64 flip) {
    Script script(kBoth + "write:a:x:len=64:imm", kIwarp);
    script.write(0, 0, 64).sent(0, kWrite).sent(1, kSend);
    script.add({KRP_SEEN_RECEIVED, 1, 0, 0, 0, 8, 1, script.first_receive() ^ flip});
    return script.add({KRP_SEEN_RECEIVED, 1, 0, 0, 1, 8, 1, kReceive}).verdict();
  };
  EXPECT_EQ(with(0), "pass ");
  EXPECT_THAT(with(1ULL << 40), HasSubstr("fail a receive has the wrong"));
}

// cxgb4 has a path of its own for a chain of exactly these two.
TEST(Model, PutsNothingBehindAWriteAndItsSend) {
  Script script(kBoth + "write:a:x:len=64:quiet+send:a:x:len=16:to=4K");
  script.write(0, 0, 64).write(0, 4096, 16).sent(1, kSend).received(0, 16);
  EXPECT_EQ(script.verdict(), "pass ");
}

TEST(ProbeLanguage, AsksForTheAtomicRightOnlyWhereItIsUsed) {
  const Program program = Program::parse(kBoth + "reg:y:len=8/add:a:y").value();  // NOLINT
  const auto is_atomic = [&](int step) {
    return (program.steps()[step].arg[KRP_ARG_RIGHTS] & KRP_RIGHT_ATOMIC) != 0;
  };
  EXPECT_FALSE(is_atomic(0) || is_atomic(1));
  EXPECT_TRUE(is_atomic(2));
}

RC_GTEST_PROP(Model, SurvivesWhateverATargetReports, ()) {
  Script script(kBoth + *rc::gen::element<std::string>("send:a:x:n=3+read:a:x", "add:a:x+drain",
                                                       "write:a:x:to=-1", "inv:x", "recv:x/drain"));
  const auto any = rc::gen::oneOf(rc::gen::inRange<u32>(0, 4), rc::gen::arbitrary<u32>());
  for (int i = within(0, 6); i > 0; i--) {
    script.add({static_cast<u8>(within(1, KRP_SEEN_BYTES)), 1, 0, static_cast<u8>(*any), *any, *any,
                *any, *rc::gen::arbitrary<u64>()});
  }
  RC_ASSERT(!Script(script).story().empty());
  const Judgement judgement = script.judged();
  RC_ASSERT(judgement.verdict == Verdict::pass || !judgement.detail.empty());
}

TEST(ProbeLanguage, RefusesWhatIsUnsafeOrMeaningless) {
  for (const auto& [probe, reason] : std::vector<std::pair<std::string, std::string>>{
           {"wrote:a:x", "no such step"},
           {"reg:a:len=4K/", "no such step"},
           {"reg:k:len=1", "needs a region"},
           {"reg:a:len=33M", "takes a number"},
           {"reg:a:len=1:len=2", "twice"},
           {"reg:a:len=8K:iova=0xfffffffffffff000", "below 2^64"},
           {"reg:a:len=4K:rights=w", "need l"},
           {"write:a:x", "no earlier step"},
           {kBoth + "write:x:a", "in that order"},
           {kBoth + "write:a:x+inv:x", "joins only"},
           {kBoth + "write:a:x+reg:a:len=1", "uses the region"},
           {kBoth + "send:a:x:n=2049", "at most 2048"},
           {kBoth + "loop:n=2/free:a/end", "frees only"},
           {"loop:n=2", "no end"},
           {"global:x:len=64/inv:x", "DMA key cannot"},
           {"reg:a:len=64/global:x:len=64/write:a:x:age=1", "DMA key cannot"},
           {"reg:a:len=64/global:x:len=64/write:a:x:far", "DMA key cannot"},
           {"reg:a:len=64/global:x:len=64/send:a:x:inv=x", "DMA key cannot"},
           {kBoth + "dma:b:len=64/write:a:x:len=8:sges=2:and=b:lage=1", "DMA key cannot"},
           {kBoth + "loop:n=2/write:a:x:far/inv:x/global:x:len=8K/end", "loop's next round"},
           {kBoth + "loop:n=2/inv:a/dma:a:len=64/end", "loop's next round"},
           {kBoth + "loop:n=2/inv:a/reg:a:len=64/free:a/end", "has been freed"},
           {std::string(801, 'x'), "800 bytes"}}) {
    krp_failure why{};
    EXPECT_NE(krp_probe_parse(std::make_unique<krp_probe_program>().get(), probe.c_str(), &why), 0);
    EXPECT_THAT(why.cause, HasSubstr(reason)) << probe;
  }
}

RC_GTEST_PROP(ProbeLanguage, ASoundLayoutStaysInItsMemoryAndChunks, ()) {
  const krp_probe_setup setup{.memory = 1 << 18, .chunk = 1 << 15};
  const auto any = [](int most) {
    return within(0, 30) == 0 ? *rc::gen::arbitrary<u32>() : static_cast<u32>(within(0, most));
  };
  const krp_probe_layout layout{any(200000), any(5000), any(10), any(50000), any(9000), any(9000),
                                4096,        1,         0,       0,          any(1)};
  if (!krp_layout_is_valid(&layout, &setup)) return;
  for (u32 at = 0; at < layout.skip + layout.len;) {
    const krp_probe_range entry = krp_layout_entry(&layout, setup.chunk, at);
    RC_ASSERT(entry.len > 0U);
    RC_ASSERT(entry.offset + entry.len <= setup.memory);
    RC_ASSERT(entry.offset % setup.chunk + entry.len <= setup.chunk);
    at += entry.len;
  }
}

}  // namespace
}  // namespace krping::check
