// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How a run ends at each of its ends. KRPING_DEBUG=1 prints their steps.
#include <gmock/gmock.h>

#include <random>

#include "session/script.hpp"

namespace scripted {
namespace {

using enum Fault;
using enum Trigger;

constexpr krp_role kClient = KRP_ROLE_CLIENT;
constexpr krp_role kServer = KRP_ROLE_SERVER;

struct Row {
  const char* options;
  std::vector<Injection> injections;
  const char* client;  // the verdict, as a regular expression where the transports differ
  const char* server;
  krp_role blamed = KRP_ROLE_NONE;  // the end whose failure both report, if they can agree
};

constexpr const char* kRefused = "completion_error|request_flushed";
constexpr Fault kKill = Fault::kill;
constexpr Fault kPause = Fault::pause;

// clang-format off
const std::vector<Row> kEndings{
    {"ping,count=5", {}, "pass", "pass"},
    {"bw,duration=0.02,qps=2", {}, "pass", "pass"},
    {"bw,count=50", {{kPause, kServer, request, 6}}, "pass", "pass"},
    {"reg,count=20,warmup=3", {}, "pass", "pass"},
    {"fr,count=5,validate", {}, "pass", "pass"},
    {"io,count=5,reconnect=9,qps=2", {}, "nothing_done", "nothing_done", kClient},

    // One end fails first, and the other reports that failure.
    {"ping,count=5,validate", {{corrupt_data, kServer, transfer, 4}}, "bad_data", "bad_data", kClient},
    {"bw,count=50,validate", {{corrupt_data, kClient, transfer, 50}}, "bad_data", "bad_data", kServer},
    {"bw,count=50,validate,op=read", {{drop_data, kClient, transfer, 40}}, "bad_data", "bad_data", kClient},
    {"reg,count=5,validate", {{drop_data, kServer, transfer, 3}}, "bad_data", "bad_data", kServer},
    {"ping,count=5", {{bad_lkey, kServer, transfer, 3}}, "completion_error", "completion_error", kServer},
    {"ping", {{bad_lkey, kServer, transfer, 1}}, "completion_error", "completion_error", kServer},
    {"bw,count=50", {{bad_rkey, kClient, transfer, 50}}, kRefused, kRefused, kClient},
    {"bw,count=50,qps=3", {{bad_rkey, kClient, transfer, 120}}, kRefused, kRefused, kClient},
    {"bw,count=50,duplex", {{bad_rkey, kClient, transfer, 20}}, kRefused, kRefused, kClient},
    {"lat,count=99,op=send,poll", {{lose_completion, kClient, transfer, 9}}, "no_completion", "no_completion", kClient},
    {"lat,count=99,op=send,poll", {{lose_completion, kServer, transfer, 9}}, "no_completion", "no_completion", kServer},
    {"lat,count=5", {{refuse_post, kServer, transfer, 2}}, "post_refused", "post_refused", kServer},
    {"bw,count=50", {{lose_completions, kClient, transfer, 9}}, "no_completion", "no_completion", kClient},

    // One end disconnects, or falls silent.
    {"ping,count=5", {{kKill, kClient, request, 6}}, "killed", "conn_lost"},
    {"bw,count=50", {{kKill, kServer, request, 5}}, "conn_lost", "killed"},
    {"ping,count=5", {{remove_device, kServer, transfer, 3}}, "conn_lost", "device_removed"},
    {"ping,count=5", {{unload, kClient, request, 6}}, "unloading", "unloading", kClient},
    {"ping,count=5", {{freeze, kServer, transfer, 3}}, "peer_silent", "conn_lost"},

    // A user stops it.
    {"ping,count=999", {{stop, kClient, millisecond, 20}}, "stopped", "stopped", kClient},
    {"ping,count=999", {{stop, kServer, millisecond, 20}}, "stopped", "stopped", kServer},
    {"ping", {{stop, kClient, millisecond, 20}}, "pass", "pass"},
    {"bw,qps=2", {{stop, kServer, millisecond, 20}}, "pass", "pass"},
    {"bw,warmup=1000000", {{stop, kClient, millisecond, 20}}, "nothing_done", "nothing_done", kClient},
    // The client is told also if the server is stopped between two rounds, or if it is slow itself.
    {"io,count=999,reconnect=1ms", {{stop, kServer, result}}, "stopped", "stopped", kServer},
    {"io,reconnect=1ms", {{stop, kServer, result, 2}}, "pass", "pass"},
    {"io,size=64,reconnect=9", {{stop, kClient, millisecond, 30}}, "nothing_done", "nothing_done", kClient},
    {"io,size=64,reconnect=9", {{stop, kServer, millisecond, 30}}, "nothing_done", "nothing_done", kClient},
    {"rlat,qps=2", {{stop, kServer, millisecond, 20}, {kPause, kClient, result}}, "pass", "pass"},
    // The stop finds one worker before its start, and comes back in the server's result.
    {"bw,op=send,mem_mode=mr,size=20000,qps=2,warmup=3,validate",
     {{kPause, kClient, request, 10}, {stop, kClient, millisecond, 12}}, "nothing_done", "nothing_done", kClient},
    // An unload changes nothing once the results are on their way.
    {"ping,count=999", {{stop, kClient, millisecond, 20}, {unload, kServer, result}},
     "stopped", "stopped", kClient},
    // A stop does not hide a stall: of the run, of one direction, or of one of its queue pairs.
    {"rlat", {{lose_completions, kClient, transfer, 3}, {stop, kClient, millisecond, 20}},
     "no_completion", "no_completion", kClient},
    {"bw,op=send,duplex", {{lose_completions, kServer, transfer, 4}, {stop, kServer, millisecond, 20}},
     "no_completion", "no_completion", kServer},
    {"rlat,qps=3,count=99999,timeout=9", {{lose_completions, kClient, transfer, 30}, {stop, kClient, millisecond, 2500}},
     "no_completion", "no_completion", kClient},
    {"rlat,qps=2,count=99999,timeout=9", {{lose_completions, kClient, transfer, 31}, {stop, kClient, millisecond, 2500}},
     "no_completion", "no_completion", kClient},

    // A result is late, or lost.
    {"ping,count=5", {{delay, kServer, result}}, "pass", "pass"},
    {"ping,count=5", {{delay, kClient, result}}, "pass", "pass"},
    {"ping,count=5", {{kKill, kServer, result}}, "conn_lost", "killed"},
    {"ping,count=5", {{kKill, kClient, result}}, "killed", "conn_lost"},
    {"ping,count=5", {{refuse_post, kServer, result}}, "conn_lost", "post_refused"},
};

// rping sends no result, so each end knows only what it saw itself.
const std::vector<Row> kRpingEndings{
    {"ping,count=5,validate", {}, "pass", "pass"},
    {"ping", {{stop, kClient, millisecond, 20}}, "pass", "pass"},
    {"bw,count=5", {}, "unsupported", "conn_lost"},
    {"ping,count=5", {{kKill, kClient, request, 2}}, "killed", "conn_lost"},
    {"ping,count=5", {{kKill, kServer, transfer, 3}}, "conn_lost", "killed"},
    {"ping,count=5,validate", {{corrupt_data, kServer, transfer, 2}}, "bad_data", "pass"},
};
// clang-format on

void play_rows(const std::vector<Row>& rows, bool rping) {
  for (const Row& row : rows) {
    for (const bool iwarp : {false, true}) {
      const Script script{.options = std::string("timeout=2,size=64,txdepth=4,") + row.options,
                          .injections = row.injections,
                          .iwarp = iwarp,
                          .rping = rping};
      const Outcome outcome = play(script);
      SCOPED_TRACE(describe(script, outcome));
      EXPECT_EQ(outcome.struck.size(), row.injections.size());
      EXPECT_THAT(outcome.client.verdict(), testing::MatchesRegex(row.client));
      EXPECT_THAT(outcome.server.verdict(), testing::MatchesRegex(row.server));
      if (row.blamed == KRP_ROLE_NONE) continue;
      EXPECT_EQ(outcome.client.failure.end, row.blamed);
      EXPECT_EQ(outcome.server.failure.end, row.blamed);
    }
  }
}

TEST(Endings, EachEndGivesTheVerdictOfItsRow) { play_rows(kEndings, false); }

TEST(Endings, SoDoesEachEndOfARunWithRping) { play_rows(kRpingEndings, true); }

TEST(Endings, AServerThatIsStoppedAsItAcceptsTellsItsClient) {
  // The jitter spreads the steps of connecting over these milliseconds.
  for (unsigned int ms = 1; ms < 20; ms++) {
    const Script script{.options = "ping,count=999",
                        .injections = {{stop, kServer, millisecond, ms}},
                        .jitter = 5 * kMs};
    const Outcome outcome = play(script);
    SCOPED_TRACE(describe(script, outcome));
    EXPECT_EQ(outcome.client.verdict(), outcome.server.began ? "stopped" : "no_server");
  }
}

TEST(Endings, AStoppedServerWaitsOnlyBrieflyForAClientThatDoesNotReturn) {
  const Outcome outcome = play({.options = "io,count=999,reconnect=1ms,timeout=9",
                                .injections = {{stop, kServer, result}, {stop, kClient, result}}});
  EXPECT_EQ(outcome.server.verdict(), "stopped");
  EXPECT_LT(outcome.server.time, outcome.struck_at + 1400 * kMs);
}

TEST(Endings, AClientThatIsStoppedBeforeTheResultOfARoundCallsOffTheNext) {
  for (unsigned int nth = 1; nth < 20; nth++) {
    const Script script{.options = "io,seed=1,size=64,txdepth=1,count=99,reconnect=1ms",
                        .injections = {{stop, kClient, request, nth}}};
    const Outcome outcome = play(script);
    SCOPED_TRACE(describe(script, outcome));
    EXPECT_EQ(outcome.server.verdict(), outcome.stopped_unconnected ? "peer_silent" : "stopped");
  }
}

TEST(Endings, AStopWhileAQueuePairIsLateIsNoFailureOfIt) {
  for (const char* options : {"ping,qps=3", "bw,qps=3,size=64"})
    for (const auto& [late, user] :
         {std::pair{kClient, kClient}, {kClient, kServer}, {kServer, kClient}, {kServer, kServer}})
      // These are the greetings. On iWARP, the sender of a late one begins without its peer.
      for (unsigned int nth = 2; nth < 7; nth++) {
        const Script script{
            .options = options,
            .injections = {{delay, late, request, nth}, {stop, user, millisecond, 100}},
            .iwarp = true,
            .jitter = 3 * kMs};
        const Outcome outcome = play(script);
        SCOPED_TRACE(describe(script, outcome));
        for (const Ending& end : {outcome.client, outcome.server})
          EXPECT_THAT(end.verdict(), testing::MatchesRegex("stopped|nothing_done|pass"));
      }
}

TEST(Endings, AClientTriesAgainOnlyWithinItsWait) {
  EXPECT_EQ(play({.options = "count=1,wait=2", .listens_at = 1500 * kMs}).client.verdict(), "pass");
  EXPECT_EQ(play({.options = "count=1,wait=1", .listens_at = 1500 * kMs}).client.verdict(),
            "no_server");
}

TEST(Endings, ARunReportsTheRangeOfAllItsWorkersDmaAddresses) {
  const Outcome outcome = play({.options = "bw,size=64,count=5,qps=3"});
  for (const Ending& ending : {outcome.client, outcome.server}) {
    EXPECT_EQ(ending.verdict(), "pass");
    EXPECT_EQ(ending.dma_first, dma_address_of(1));
    EXPECT_EQ(ending.dma_last, dma_address_of(2));
  }
}

// Each draw is a statement of its own, so that a seed gives one script under every compiler.
Script random_script(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto pick = [&](std::initializer_list<const char*> all) {
    return std::string(all.begin()[random() % all.size()]);
  };
  const auto upto = [&](unsigned int max) { return static_cast<unsigned>(1 + random() % max); };
  Script script{.options = "timeout=1,validate,", .seed = seed};
  script.options +=
      pick({"ping", "ping,poll", "bw", "bw,op=read", "bw,op=send", "bw,duplex", "bw,op=send,duplex",
            "bw,reg_per_io", "wlat", "rlat", "lat,op=send", "bw,imm", "lat,imm", "io,seed=1",
            "io,seed=2,like=nfs,srq", "io,seed=3,reconnect=1ms"});
  script.options += script.options.ends_with("_io") ? ",mem_mode=reg_mr"
                                                    : pick({",mem_mode=mr", ",mem_mode=reg_mr"});
  script.options += pick({",size=64", ",size=20000"});
  script.options += pick({",txdepth=1", ",txdepth=4"});
  script.options += pick({"", "", ",qps=2"});
  if (script.options.find("reconnect") == std::string::npos)
    script.options += pick({"", "", ",warmup=3"});
  script.options += pick({",count=1", ",count=9", ",count=9", ""});
  script.iwarp = upto(2) == 1;
  script.jitter = upto(2) == 1 ? 0 : upto(3000) * kUs;

  auto fault = static_cast<Fault>(
      static_cast<int>(corrupt_data) +
      upto(static_cast<int>(cut_cable) - static_cast<int>(corrupt_data) + 1) - 1);
  if (fault == delay) fault = kPause;  // a second is as long as timeout= here
  const krp_role host = upto(2) == 1 ? kClient : kServer;
  if (fault < stop)
    script.injections.push_back({fault, host, transfer, upto(12)});
  else if (upto(4) == 1)
    script.injections.push_back({fault, host, result});
  else
    script.injections.push_back({fault, host, request, upto(24)});
  if (script.options.find("count=") == std::string::npos) {
    const krp_role user = upto(2) == 1 ? kClient : kServer;
    script.injections.push_back({stop, user, millisecond, upto(60)});
  }
  return script;
}

bool was_struck(const Outcome& outcome, std::initializer_list<Fault> faults) {
  return std::ranges::find_first_of(outcome.struck, faults) != outcome.struck.end();
}

void expect_earned(const Outcome& outcome) {
  const krp_spec& spec = outcome.spec;
  const std::uint64_t streams = spec.qps * ((spec.flags & KRP_REQ_DUPLEX) != 0 ? 2 : 1);
  // A teardown under load may cut off the request that was struck, whose I/O is then issued again.
  if (spec.reconnect_ms == 0) {
    EXPECT_FALSE(was_struck(
        outcome, {corrupt_data, drop_data, bad_lkey, bad_rkey, refuse_post, lose_completions}));
  }
  EXPECT_GE(outcome.delivered, std::max<std::uint64_t>(spec.count * streams, 1) * spec.size);
  if (!outcome.client.passed()) return;
  EXPECT_GE(outcome.delivered, outcome.client.messages * spec.size);
  EXPECT_GE(outcome.client.messages, std::max<std::uint64_t>(spec.count * streams, 1));
}

void check_script(const Script& script) {
  const Outcome outcome = play(script);
  const Ending& client = outcome.client;
  const Ending& server = outcome.server;
  SCOPED_TRACE(describe(script, outcome));

  if (client.passed() || server.passed()) expect_earned(outcome);
  const bool too_short = outcome.spec.reconnect_ms != 0 && !client.counter[KRP_CNT_RECONNECTS];
  EXPECT_FALSE(too_short && client.passed());
  if (std::ranges::all_of(outcome.struck, [](Fault fault) { return fault == Fault::pause; })) {
    EXPECT_EQ(client.verdict(), too_short ? "nothing_done" : "pass");
    EXPECT_EQ(server.verdict(), client.verdict());
  }
  // The limit is timeout=, and 4 s more. A server that has yet to hear its client's has 10 s.
  if (!was_struck(outcome, {freeze})) {
    EXPECT_LT(client.time, outcome.struck_at + 5 * kSecond);
    EXPECT_LT(server.time, outcome.struck_at + (client.messages != 0 ? 5 : 14) * kSecond);
  }
  // While the control connection works, the ends tell one story.
  if (!server.began || was_struck(outcome, {Fault::kill, freeze, remove_device, cut_cable})) return;
  // A stopped client makes no new connection, so its server may know only that it has gone.
  if (outcome.stopped_unconnected) {
    for (const Ending& end : {client, server})
      EXPECT_TRUE(end.failure.certainty <= KRP_CERTAIN_LOST || end.stopped_by == end.failure.err);
    return;
  }
  // A client that expects a second round has sent a pass by the time that it hears of a stop.
  if (too_short && server.stopped_by != 0 && client.verdict() == "nothing_done") return;
  EXPECT_EQ(client.passed(), server.passed());
  // Where neither has a request to blame, each may describe the stall or the stop in its own way.
  if (std::max(client.failure.certainty, server.failure.certainty) < KRP_CERTAIN_SUSPECT) return;
  EXPECT_EQ(client.failure.reason, server.failure.reason);
  EXPECT_EQ(client.failure.status, server.failure.status);
  EXPECT_EQ(client.failure.request.opcode, server.failure.request.opcode);
}

// SEEDS=N plays more, and SEED=N begins at that one.
TEST(Endings, NoEndPassesWhenWorkWasLostAndBothAgreeOnTheCause) {
  const auto setting = [](const char* name, std::uint64_t usual) {
    const char* text = getenv(name);
    return text ? std::stoull(text) : usual;
  };
  const std::uint64_t first = setting("SEED", 0);
  for (std::uint64_t seed = first; seed < first + setting("SEEDS", 500); seed++)
    check_script(random_script(seed));
}

}  // namespace
}  // namespace scripted
