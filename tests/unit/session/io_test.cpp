// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The io run: its load, what its failures say, and how it goes on after a teardown or an outage.
#include <gmock/gmock.h>

#include "session/script.hpp"

extern "C" {
#include "kmod/portable/result/verdict.h"
}

namespace scripted {
namespace {

using enum Fault;
using enum Trigger;
using testing::ContainsRegex;
using testing::HasSubstr;

constexpr krp_role kHost = KRP_ROLE_CLIENT;
constexpr krp_role kTarget = KRP_ROLE_SERVER;

// Plays it as RoCE and as iWARP. The client's verdict must be `verdict`.
void for_each_outcome(const std::string& options, const std::vector<Injection>& injections,
                      const char* verdict, const std::function<void(const Outcome&)>& check) {
  for (const bool iwarp : {false, true}) {
    const Script script{
        .options = "io,seed=7,txdepth=4," + options, .injections = injections, .iwarp = iwarp};
    const Outcome outcome = play(script);
    SCOPED_TRACE(describe(script, outcome));
    EXPECT_EQ(outcome.struck.size(), injections.size());
    ASSERT_THAT(outcome.client.verdict(), testing::MatchesRegex(verdict));
    check(outcome);
  }
}

std::string cause_of(const Outcome& outcome) {
  return static_cast<const char*>(outcome.client.failure.cause);
}

TEST(Io, EveryByteOfEveryIoArrivesOnce) {
  for (const char* options :
       {"size=1", "size=4K", "size=20000,qps=3", "mix=512:50,64K:50,mem_mode=mw",
        "size=999,like=nfs", "size=9K,like=nfs,mem_mode=reg_mr,srq,qps=2"}) {
    for_each_outcome(std::string("count=60,") + options, {}, "pass", [](const Outcome& outcome) {
      EXPECT_EQ(outcome.server.verdict(), "pass");
      EXPECT_EQ(outcome.client.messages, 60 * outcome.spec.qps);
      EXPECT_EQ(outcome.server.messages, outcome.client.messages);
      EXPECT_EQ(outcome.server.counter[KRP_CNT_BYTES], outcome.client.counter[KRP_CNT_BYTES]);
      EXPECT_EQ(outcome.delivered, outcome.client.counter[KRP_CNT_BYTES]);
    });
  }
}

TEST(Io, TheSeedAloneDecidesTheLoad) {
  const auto load = [](const std::string& options, std::uint64_t jitter) {
    const Ending server =
        play({.options =
                  "io,count=1000,mix=1K:70,2K:20,8K:10,in_capsule=0,read_percent=80," + options,
              .jitter = jitter})
            .server;
    return std::pair(server.counter[KRP_CNT_WRITE_BYTES], server.counter[KRP_CNT_READ_BYTES]);
  };
  const auto [reads, writes] = load("seed=1,txdepth=1", 0);
  EXPECT_EQ(load("seed=1,txdepth=9", kMs), std::pair(reads, writes));
  EXPECT_NE(load("seed=2,txdepth=1", 0), std::pair(reads, writes));
  EXPECT_NEAR(reads + writes, 1000 * 1.9 * 1024, 200'000);
  EXPECT_NEAR(static_cast<double>(reads) / static_cast<double>(reads + writes), 0.8, 0.06);
}

TEST(Io, WhatGoesInACapsuleIsWhatTheDriverWouldPutThere) {
  for (const auto& [options, count] : {std::pair{"size=4K,read_percent=0", 20U},
                                       {"size=4097,read_percent=0", 0},
                                       {"size=4K,read_percent=0,in_capsule=0", 0},
                                       {"size=512,read_percent=100", 0},
                                       {"size=512,read_percent=100,like=nfs", 20},
                                       {"size=4K,read_percent=0,like=nfs", 0}}) {
    for_each_outcome(std::string("count=20,") + options, {}, "pass",
                     [count = count](const Outcome& outcome) {
                       EXPECT_EQ(outcome.client.counter[KRP_CNT_IN_CAPSULE], count);
                     });
  }
}

// This engine's regions hold 8K, so an I/O of 20000 bytes has several keys.
TEST(Io, TheReplyInvalidatesAKeyWhereTheDriversServerWould) {
  for (const auto& [options, count] :
       {std::pair{"mem_mode=mw", 20U}, {"mem_mode=mw,like=nfs", 0}, {"mem_mode=reg_mr", 0}}) {
    for_each_outcome(std::string("count=20,size=20000,") + options, {}, "pass",
                     [count = count](const Outcome& outcome) {
                       EXPECT_EQ(outcome.client.counter[KRP_CNT_REMOTE_INVS], count);
                     });
  }
}

TEST(Io, BadDataIsNamedWithItsIoItsKeyItsPagesAndItsOrigin) {
  const std::string one_by_one = "count=9,size=512,in_capsule=0,txdepth=1,";
  for (const char* direction : {"read_percent=0", "read_percent=100"}) {
    for_each_outcome(one_by_one + direction, {{swap_data, kTarget, transfer, 4}}, "bad_data",
                     [](const Outcome& outcome) {
                       EXPECT_THAT(cause_of(outcome),
                                   ContainsRegex("I/O 3, a (read|write) of 512 bytes under key "
                                                 "0x[0-9a-f]+, from byte [0-9]+ of pages 0 to 0, "
                                                 ".* in page 0; they are the data of another I/O, "
                                                 "number 2, from offset 0; seed=7 "));
                     });
    for_each_outcome(
        one_by_one + direction, {{corrupt_data, kTarget, transfer, 4}}, "bad_data",
        [](const Outcome& outcome) {
          EXPECT_THAT(
              cause_of(outcome),
              HasSubstr("1 bad bytes, the first at offset 256 in page 0; they are no I/O's data"));
        });
  }
}

TEST(Io, ADamagedOrLostCapsuleFailsTheRunEvenWithoutValidation) {
  for (const Fault fault : {corrupt_data, drop_data, lose_receive}) {
    for (const krp_role end : {kHost, kTarget}) {
      for_each_outcome(
          "count=40,size=8K,no_validate", {{fault, end, capsule, 9}}, "bad_data",
          [end](const Outcome& outcome) { EXPECT_NE(outcome.client.failure.end, end); });
    }
  }
}

TEST(Io, AFailedTransferNamesItsIo) {
  for_each_outcome(
      "count=9,size=512,read_percent=100,txdepth=1", {{bad_lkey, kTarget, transfer, 4}},
      "completion_error", [](const Outcome& outcome) {
        EXPECT_THAT(cause_of(outcome), ContainsRegex("it was for I/O 3, a read .*seed=7"));
      });
}

TEST(IoReconnect, InterruptedIosAreIssuedAgainAndEachIsCountedOnce) {
  for (const char* options : {"qps=1", "qps=3,srq,mem_mode=mw"}) {
    for_each_outcome(std::string("count=300,size=8K,reconnect=10ms,") + options, {}, "pass",
                     [](const Outcome& outcome) {
                       const auto& counter = outcome.client.counter;
                       EXPECT_EQ(outcome.server.verdict(), "pass");
                       EXPECT_EQ(outcome.client.messages, 300 * outcome.spec.qps);
                       EXPECT_GE(counter[KRP_CNT_RECONNECTS], 3U);
                       EXPECT_EQ(outcome.server.counter[KRP_CNT_RECONNECTS],
                                 counter[KRP_CNT_RECONNECTS]);
                       EXPECT_GE(counter[KRP_CNT_REISSUED], 3 * counter[KRP_CNT_RECONNECTS]);
                       EXPECT_EQ(counter[KRP_CNT_OUTAGES], 0U);
                     });
  }
}

TEST(IoReconnect, TheDurationIsThatOfAllRounds) {
  for_each_outcome("duration=0.2,size=64,reconnect=30ms,qps=2", {}, "pass",
                   [](const Outcome& outcome) {
                     EXPECT_NEAR(outcome.client.counter[KRP_CNT_ELAPSED_NS], 230 * kMs, 30 * kMs);
                   });
}

TEST(IoReconnect, AStopAtAnyMomentEndsAnEndlessRunWithAPass) {
  for (unsigned int ms = 20; ms < 50; ms++)
    for_each_outcome("size=64,reconnect=10ms,qps=2", {{stop, kHost, millisecond, ms}}, "pass",
                     [](const Outcome& outcome) {
                       EXPECT_LT(outcome.client.time, outcome.struck_at + 2 * kSecond);
                     });
}

TEST(IoReconnect, AStopAroundTheFirstTeardownIsNoPassWithoutAReconnect) {
  for (unsigned int nth = 4; nth < 24; nth++)
    for_each_outcome("size=64,txdepth=1,reconnect=1ms", {{stop, kHost, request, nth}},
                     "pass|nothing_done", [](const Outcome& outcome) {
                       EXPECT_EQ(outcome.client.passed(),
                                 outcome.client.counter[KRP_CNT_RECONNECTS] != 0);
                     });
}

TEST(IoReconnect, ALaterRoundsFaultFailsTheRun) {
  for_each_outcome(
      "count=300,size=8K,reconnect=10ms,txdepth=1", {{corrupt_data, kTarget, transfer, 103}},
      "bad_data",
      [](const Outcome& outcome) { EXPECT_GT(outcome.client.counter[KRP_CNT_RECONNECTS], 0U); });
}

TEST(IoReconnect, ANewConnectionHidesNoHang) {
  for_each_outcome("duration=9,size=8K,reconnect=0.1,timeout=2",
                   {{lose_completions, kTarget, transfer, 20}}, "no_completion",
                   [](const Outcome& outcome) { EXPECT_LT(outcome.client.time, 6 * kSecond); });
}

TEST(IoReconnect, ATeardownThatFailsAtTheServerIsNoOutage) {
  for_each_outcome("count=300,size=8K,reconnect=10ms,max_outage=8",
                   {{fail_teardown, kTarget, transfer, 2}}, "no_flush", [](const Outcome& outcome) {
                     EXPECT_EQ(outcome.client.failure.end, kTarget);
                     EXPECT_EQ(outcome.client.counter[KRP_CNT_OUTAGES], 0U);
                   });
}

TEST(IoOutage, ARunOutlivesItsServerOnlyWithinMaxOutage) {
  for (const Fault loss : {Fault::kill, stop, unload, remove_device, cut_cable}) {
    const auto script = [&](unsigned int back_at) {
      return std::vector<Injection>{{loss, kTarget, millisecond, 20},
                                    {recover, kTarget, millisecond, back_at}};
    };
    const std::string options = "count=300,size=8K,qps=2,timeout=1,";
    for_each_outcome(options + "max_outage=8", script(5000), "pass", [](const Outcome& outcome) {
      const auto& counter = outcome.client.counter;
      EXPECT_EQ(outcome.client.messages, 600U);
      EXPECT_EQ(counter[KRP_CNT_OUTAGES], 1U);
      EXPECT_NEAR(counter[KRP_CNT_OUTAGE_MAX_NS], 6 * kSecond, 1.1 * kSecond);
      EXPECT_GT(counter[KRP_CNT_REISSUED], 0U);
    });
    for_each_outcome(options + "max_outage=4", script(5000), "outage",
                     [](const Outcome& outcome) { EXPECT_LT(outcome.client.time, 9 * kSecond); });
    for_each_outcome(
        options, script(5000), "[a-z]+_[a-z]+|stopped|unloading",
        [](const Outcome& outcome) { EXPECT_EQ(outcome.client.counter[KRP_CNT_OUTAGES], 0U); });
  }
}

TEST(IoOutage, AServerThatIsStoppedBeforeTheFirstReconnectPasses) {
  for_each_outcome("size=64,reconnect=9,max_outage=1", {{stop, kTarget, millisecond, 20}}, "outage",
                   [](const Outcome& outcome) { EXPECT_EQ(outcome.server.verdict(), "pass"); });
}

TEST(IoOutage, AFaultIsNoOutage) {
  for (const Fault fault : {corrupt_data, bad_lkey, bad_rkey, refuse_post, lose_completions})
    for_each_outcome(
        "count=300,size=8K,max_outage=8", {{fault, kTarget, transfer, 20}}, "[a-z]+_[a-z]+",
        [](const Outcome& outcome) { EXPECT_EQ(outcome.client.counter[KRP_CNT_OUTAGES], 0U); });
}

TEST(IoOutage, RetriesThatRunOutBesideAServerThatAnswersAreNoOutage) {
  krp_evidence evidence{};
  krp_failure verdict{};
  krp_failure_set_as(&verdict, KRP_REASON_RETRIES_EXCEEDED, "", "no ACK came");
  EXPECT_TRUE(krp_verdict_is_outage(&evidence, &verdict));
  evidence.result_received = true;
  EXPECT_FALSE(krp_verdict_is_outage(&evidence, &verdict));
}

TEST(IoOutage, AnEndlessRunThatIsStoppedWithoutItsServerHasNotPassed) {
  for_each_outcome("size=64,max_outage=60",
                   {{Fault::kill, kTarget, millisecond, 20}, {stop, kHost, millisecond, 5000}},
                   "stopped",
                   [](const Outcome& outcome) { EXPECT_LT(outcome.client.time, 7 * kSecond); });
}

}  // namespace
}  // namespace scripted
