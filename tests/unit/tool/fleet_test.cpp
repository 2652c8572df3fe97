// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Schedules, verdicts and their showing, on simulated clusters.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <random>
#include <set>

#include "fleet/agent.hpp"
#include "fleet/leader.hpp"
#include "report/page.hpp"
#include "result/fleet.hpp"
#include "tool/support.hpp"

namespace krping::fleet {

FleetOptions options_of(const Arguments& args);  // in cli/fleet.cpp

namespace {

using namespace test;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr double kFails = -1;

std::vector<HostId> ids(std::size_t count) {
  std::vector<HostId> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

bool has(Pair pair, HostId id) { return pair.client == id || pair.server == id; }
bool joins(Pair pair, HostId a, HostId b) { return has(pair, a) && has(pair, b); }

// Hosts n0 and up. A run gets 100 Gbit/s or 2 us, give or take 5%, made worse by `speed`.
struct Simulation {
  Simulation(std::size_t count, const std::string& flags, std::function<double(Pair)> speed)
      : options(options_of(typed("fleet" + flags))), speed(std::move(speed)) {
    for (const HostId id : ids(count))
      result.hosts.push_back({fmt::format("n{}", id), "mlx5_0", "192.0.2.1", "192.0.2.0/24"});
  }

  Simulation& run() {
    run_rounds([this](const Round& round, const std::string&) { return measure(round); },
               [] { return false; }, options, result);
    return *this;
  }

  std::vector<Reading> measure(const Round& round) {
    std::vector<Reading> readings;
    readings.reserve(round.size());
    for (const Pair pair : round) {
      const double share = speed(pair);
      const double noise = 0.95 + static_cast<double>(random() % 1000) / 10'000;
      readings.push_back({pair, noise * (options.criteria.is_rate ? 100e9 * share : 2000 / share),
                          share == kFails ? failure : nullptr});
    }
    runs += round.size();
    return readings;
  }

  std::vector<std::string> culprits() const {
    std::vector<std::string> all;
    for (const Culprit& one : blame(result, scale_of(result, options.criteria)))
      all.push_back(one.kind == Culprit::Kind::host   ? fmt::format("{}", one.host)
                    : one.kind == Culprit::Kind::link ? fmt::format("{}-{}", one.host, one.other)
                                                      : "all");
    return all;
  }

  std::string shown(bool json, const std::vector<Json>& answers = {}) const {
    const Capture out, err;
    Output output({out.stream(), err.stream()}, json);
    output.set("command", "fleet");
    output.set("test", options.test);
    try {
      if (answers.empty())
        present_readings(result, options, output);
      else
        present_replies(result, answers, options, output);
      output.finish(nullptr);
    } catch (const Error& error) {
      output.finish(&error);
    }
    return out.text() + (json ? "" : err.text());
  }

  void lose(HostId id, const std::string& why = "is gone") {
    result.hosts[id].error.emplace(ExitCode::fault, "host_down", why, "look at it");
  }

  FleetOptions options;
  std::function<double(Pair)> speed;
  FleetResult result;
  std::size_t runs = 0;
  std::minstd_rand random;
  std::shared_ptr<Error> failure = std::make_shared<Error>(ExitCode::fault, "EIO", "broke", "mend");
};

std::vector<std::string> culprits(std::size_t count, const std::string& flags,
                                  const std::function<double(Pair)>& speed) {
  return Simulation(count, flags, speed).run().culprits();
}

TEST(FleetSchedule, AllPairsMeetOnceEachWayInTheFewestRounds) {
  for (const std::size_t count : {2, 3, 4, 5, 6, 7, 64, 999, 1000}) {
    const std::vector<Round> rounds = all_pairs(ids(count));
    EXPECT_EQ(rounds.size(), 2 * (count % 2 == 0 ? count - 1 : count));
    std::vector<char> met(count * count);
    std::vector<const Round*> busy(count);
    std::size_t runs = 0, clashes = 0;
    for (const Round& round : rounds)
      for (const auto& [client, server] : round) {
        runs++;
        clashes += met[client * count + server]++;
        for (const HostId id : {client, server})
          clashes += std::exchange(busy[id], &round) == &round;
      }
    EXPECT_EQ(runs, count * (count - 1));
    EXPECT_EQ(clashes, 0U) << count;
  }
}

TEST(FleetSchedule, ARingGoesBothWaysAndAnIncastToEachTarget) {
  EXPECT_EQ(ring({4, 5, 9}),
            (std::vector<Round>{{{4, 5}, {5, 9}, {9, 4}}, {{5, 4}, {9, 5}, {4, 9}}}));
  EXPECT_EQ(ring({4, 5}), (std::vector<Round>{{{4, 5}, {5, 4}}}));
  EXPECT_EQ(incast({4, 5, 9}, {5}), (std::vector<Round>{{{4, 5}, {9, 5}}}));
  EXPECT_THAT(all_pairs({4}), IsEmpty());
}

TEST(FleetVerdict, NamesExactlyTheFaultsAmongAThousandHosts) {
  std::set<Pair> hiccups;
  Simulation cluster(1000, "", [&](Pair pair) {
    if (has(pair, 500)) return kFails;
    if (has(pair, 17) || pair.server == 640) return 0.5;
    if (joins(pair, 3, 998) || pair == Pair{700, 200}) return 0.3;
    return (pair.client * 31 + pair.server) % 997 == 0 && hiccups.insert(pair).second ? 0.1 : 1;
  });
  cluster.lose(42);
  const std::string text = cluster.run().shown(false);
  EXPECT_GT(hiccups.size(), 500U);
  EXPECT_THAT(text, HasSubstr("found 4 bad hosts (n[17,42,500,640]) and 2 bad links"));
  EXPECT_THAT(text, HasSubstr("bad_link n[3,998]"));
  EXPECT_THAT(text, HasSubstr("Gbit/s from n700 to n200, where"));
  // Neither the failing host nor the slow ones have doubled the work.
  EXPECT_LT(cluster.runs, 998 * 997 + 2 * hiccups.size());
  const std::string map = text.substr(text.find("Clients down"));
  for (const std::string& line : split(map.substr(0, map.find("\n\n")), '\n'))
    EXPECT_LE(line.size(), 80U) << line;
  EXPECT_THAT(map, HasSubstr("n[700-719] 36  o.........#"));
}

TEST(FleetVerdict, ARingOfAThousandClearsTheNeighboursOfBadHosts) {
  const auto speed = [](Pair pair) {
    for (const HostId bad : {10, 12, 300, 301, 999})
      if (has(pair, bad)) return 0.4;
    return joins(pair, 50, 51) ? kFails : 1;
  };
  EXPECT_THAT(culprits(1000, " --pattern ring", speed),
              UnorderedElementsAre("10", "12", "300", "301", "999", "50-51"));
}

TEST(FleetVerdict, AnyOneHostOrLinkIsFoundInSmallClustersToo) {
  for (const char* flags : {"", " --test lat", " --pattern incast", " --min-bandwidth 50"})
    for (std::size_t count = 3; count <= 6; count++)
      for (const HostId bad : ids(count)) {
        SCOPED_TRACE(fmt::format("{} of {}{}", bad, count, flags));
        EXPECT_THAT(culprits(count, flags, [](Pair) { return 1; }), IsEmpty());
        EXPECT_THAT(culprits(count, flags, [&](Pair pair) { return has(pair, bad) ? 0.2 : 1; }),
                    ElementsAre(std::to_string(bad)));
        if (bad == 0) continue;
        EXPECT_THAT(culprits(count, flags, [&](Pair p) { return joins(p, 0, bad) ? 0.2 : 1; }),
                    ElementsAre(fmt::format("0-{}", bad)));
      }
}

TEST(FleetVerdict, ManyFaultsDoNotPassForTheNorm) {
  EXPECT_THAT(culprits(4, "", [](Pair p) { return has(p, 3) || joins(p, 0, 1) ? 0.2 : 1; }),
              ElementsAre("3", "0-1"));
  EXPECT_THAT(culprits(10, "", [](Pair p) { return p.client < 4 || p.server < 4 ? 0.2 : 1; }),
              UnorderedElementsAre("0", "1", "2", "3"));
}

TEST(FleetVerdict, ALimitThatAllMissIsOneFinding) {
  const auto sound = [](Pair) { return 1; };
  EXPECT_THAT(culprits(20, " --min-bandwidth 200G", sound), ElementsAre("all"));
  EXPECT_THAT(culprits(20, "", [](Pair) { return kFails; }), ElementsAre("all"));
  EXPECT_THAT(culprits(2, " --test lat --max-latency p99:1us", sound), ElementsAre("0-1"));
  // A threshold takes the place of the comparison.
  EXPECT_THAT(culprits(5, " --min-bandwidth 10G", [](Pair p) { return has(p, 1) ? 0.2 : 1; }),
              IsEmpty());
}

TEST(FleetVerdict, ASplitFabricIsOneOfItsSides) {
  const auto speed = [](Pair pair) { return (pair.client < 3) != (pair.server < 3) ? kFails : 1; };
  EXPECT_THAT(culprits(40, "", speed), UnorderedElementsAre("0", "1", "2"));
}

TEST(FleetVerdict, AFailureIsNeverRepeatedAway) {
  bool failed = false;
  const auto once = [&](Pair p) {
    return p == Pair{1, 2} && !std::exchange(failed, true) ? -1 : 1;
  };
  EXPECT_THAT(culprits(4, "", once), ElementsAre("1-2"));
}

TEST(FleetVerdict, AHostThatDiesTakesItsFailuresWithIt) {
  Simulation cluster(6, "", [](Pair) { return 1; });
  cluster.speed = [&](Pair pair) {
    if (cluster.runs < 10 || !has(pair, 2)) return 1.0;
    cluster.lose(2);
    return kFails;
  };
  EXPECT_THAT(cluster.run().culprits(), IsEmpty());
  EXPECT_LT(cluster.runs, 6U * 5U);
}

Simulation five_hosts() {
  Simulation cluster(5, " --sudo --tolerance 2", [](Pair pair) {
    return joins(pair, 0, 2) ? 0.1 : pair == Pair{1, 4} ? kFails : pair == Pair{4, 0} ? 0.6 : 1;
  });
  cluster.lose(3);
  return std::move(cluster.run());
}

TEST(FleetText, HasAMapThatNeedsNoColourAndALineForEachFinding) {
  const std::string text = five_hosts().shown(false);
  EXPECT_THAT(text, HasSubstr("       1 2 3 4 5\n"
                              "n0  1    . # ? .\n"
                              "n1  2  .   . ? X\n"
                              "n2  3  # .   ? .\n"
                              "n3  4  ? ? ?   ?\n"
                              "n4  5  : . . ?\n"
                              "? host absent  . good  : near the limit  # very slow  X failed\n"));
  EXPECT_THAT(text, HasSubstr("reproduce: clush -b -w n3 'sh -c "));
  EXPECT_THAT(text, HasSubstr("bad_link n[1,4]: fails from n1 to n4: broke\n  next: mend\n"));
  EXPECT_THAT(text, HasSubstr("reproduce: krpingctl fleet 'n[0,2]' --sudo --network=192.0.2.0/24 "
                              "--min-bandwidth=5"));
}

TEST(FleetText, FoldsHostsThatSayTheSame) {
  Simulation cluster(100, " --test doctor", {});
  const auto finding = [](const char* id, const char* severity) {
    return Json{{"id", id}, {"severity", severity}, {"message", "so \x1b[2J"}, {"next", "do"}};
  };
  std::vector<Json> answers(100, {{"ok", true}, {"findings", Json::array({finding("a", "info")})}});
  answers[7]["ok"] = false;
  answers[7]["findings"].push_back(finding("b", "error"));
  for (const HostId id : {98, 99}) {
    cluster.lose(id, fmt::format("ssh: root@n{0}: cannot reach n{0} port 22", id));
    answers[id] = nullptr;
  }
  const std::string text = cluster.shown(false, answers);
  EXPECT_THAT(text, HasSubstr("doctor passed on 97 of 100 hosts: n[0-6,8-97]\n"));
  EXPECT_THAT(text, HasSubstr("error host_down n[98-99]: "));
  EXPECT_THAT(text, HasSubstr("error b n7: so \\x1b[2J\n"));
  EXPECT_THAT(text, HasSubstr("info a n[0-97]: "));
}

TEST(FleetText, FoldsACauseOfCheckWhateverItsDetail) {
  const Simulation cluster(3, " --test check", {});
  std::vector<Json> answers;
  for (const char* detail : {"key 1", "key 2", "key 3"}) {
    const Json cause{{"name", "keys/x"},
                     {"device", "d0"},
                     {"verdict", "fail"},
                     {"cause", "stale"},
                     {"detail", detail}};
    answers.push_back({{"causes", Json::array({cause})}, {"error", {{"code", "fault"}}}});
  }
  const Json findings = Json::parse(cluster.shown(true, answers)).at("findings");
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].at("hosts").size(), 3U);
  EXPECT_EQ(findings[0].at("reproduce"), "krpingctl fleet n0 --test=check --only=keys/x");
}

TEST(FleetReport, DrawsTheSavedMapAndKeepsNamesAsText) {
  Simulation cluster = five_hosts();
  cluster.result.hosts[4].name = "<b>";
  const std::array saved{Saved("fleet.json", cluster.shown(true))};
  const std::string page = report::page(saved, {}, "1");
  EXPECT_THAT(page, HasSubstr("<title>n1 to &lt;b&gt;: failed</title>"));
  EXPECT_THAT(page, testing::ContainsRegex("class=\"bad\"[^>]*><title>n0 to n2: [0-9.]+ Gbit/s"));
  EXPECT_THAT(page, HasSubstr("--min-bandwidth="));
}

TEST(FleetManual, NamesEveryFlagAndKey) {
  const std::string page = read_doc("guide/cluster.md");
  const std::string manual = page.substr(0, page.find("\n## Several adapters in one host"));
  for (const Flag& flag : std::ranges::find(commands(), "fleet", &Command::name)->flags)
    EXPECT_THAT(manual, HasSubstr((flag.name == "member" ? "--" : "`--") + flag.name));
  const Json json = Json::parse(five_hosts().shown(true));
  for (const Json& object : {json, json.at("hosts").at(0), json.at("findings").at(0)})
    for (const auto& [key, value] : object.items()) EXPECT_THAT(manual, HasSubstr("`" + key + "`"));
}

// In place of clush. Host a is slow, b is stuck, c is silent, d has no krpingctl and e no sudo.
constexpr const char* kFakeClush = R"(
  say() { echo "$1: Welcome@krpingctl-fleet-1 $2"; }
  for host in a b c; do say $host '{"token": "'$host'"}'; done
  printf 'd: sh: krpingctl: not found\nclush: d: exited with exit code 127\n' >&2
  printf 'e: sh: sudo: not found\nclush: e: exited with exit code 127\n' >&2
  while read -r line; do
    case $line in
      "") say a {}; say b {} ;;
      "a stop") say a '{"result": {"stopped": true}}' ;;
    esac
  done)";

TEST(FleetAgents, SlowStuckSilentAndMissingAreToldApart) {
  using namespace std::chrono_literals;
  std::vector<Host> hosts{{"a"}, {"b"}, {"c"}, {"d"}, {"e"}};
  const Capture out, err;
  Output output({out.stream(), err.stream()}, false);
  const Interrupts interrupts;
  Agents agents(hosts, {.clush = {"sh", "-c", kFakeClush}, .timeout = 1s}, interrupts);
  agents.log_in(output);
  agents.ask({{2, {"bw"}}}, 1h);
  const auto replies = agents.ask({{0, {"bw"}}, {1, {"bw"}}, {2, {"bw"}}, {3, {"bw"}}}, 0s);
  EXPECT_EQ(Json(replies).dump(), R"([{"stopped":true},null,null,null])");
  ASSERT_TRUE(!hosts[0].error && hosts[1].error && hosts[2].error && hosts[3].error);
  EXPECT_THAT(hosts[1].error->what(), HasSubstr("would not stop 'bw'"));
  EXPECT_THAT(hosts[2].error->what(), HasSubstr("fell silent"));
  EXPECT_THAT(hosts[3].error->what(), HasSubstr("krpingctl: not found"));
  ASSERT_TRUE(hosts[4].error);
  EXPECT_THAT(hosts[4].error->next, HasSubstr("leave out --sudo"));
}

std::vector<std::string> chosen(const std::vector<std::vector<const char*>>& all,
                                const char* wanted = nullptr) {
  std::vector<Host> hosts(all.size());
  std::vector<std::vector<Offer>> offers(all.size());
  for (const HostId id : ids(all.size()))
    for (const char* text : all[id]) krp_net_parse(&offers[id].emplace_back().address, text);
  std::optional<krp_addr> network;
  if (wanted) krp_net_parse(&network.emplace(), wanted);
  choose_addresses(hosts, offers, network);
  std::vector<std::string> addresses;
  addresses.reserve(hosts.size());
  for (const Host& host : hosts) addresses.push_back(host.error ? "none" : host.address);
  return addresses;
}

TEST(FleetAddresses, AreThoseOfARoutedFabricThoughOnlyTheFrontEndIsShared) {
  EXPECT_THAT(chosen({{"192.0.2.1/24", "198.51.100.1/31"},
                      {"192.0.2.2/24", "198.51.100.3/31"},
                      {"192.0.2.3/24"}}),
              ElementsAre("198.51.100.1", "198.51.100.3", "192.0.2.3"));
  EXPECT_THAT(chosen({{"192.0.2.1/24", "2001:db8::1/128"}, {"192.0.2.2/24", "2001:db8::2/128"}}),
              ElementsAre("192.0.2.1", "192.0.2.2"));
}

TEST(FleetAddresses, OneDeadLinkDoesNotMoveInfiniBandHostsToTheFrontEnd) {
  EXPECT_THAT(chosen({{"::/0", "192.0.2.1/24"}, {"::/0", "192.0.2.2/24"}, {"192.0.2.3/24"}}),
              ElementsAre("", "", "192.0.2.3"));
}

// Each host has the rails r0 and up, and a port that nobody has cabled.
Simulation with_rails(std::size_t count, int rails, const std::string& flags,
                      const std::function<void(std::vector<Inventory>&)>& twist) {
  Simulation cluster(count, flags, [](Pair) { return 1; });
  Inventory usual{.has_link = {{"spare", false}}};
  for (int rail = 0; rail < rails; rail++) {
    usual.has_link[fmt::format("r{}", rail)] = true;
    Offer& offer = usual.offers.emplace_back(Offer{fmt::format("r{}", rail)});
    krp_net_parse(&offer.address, fmt::format("10.{}.0.1/24", rail).c_str());
  }
  std::vector<Inventory> inventories(count, usual);
  twist(inventories);
  const std::vector<Host> hosts = cluster.result.hosts;
  cluster.result.hosts = split_into_rails(hosts, inventories, cluster.options);
  cluster.result.left_out = adapters_left_out(hosts, inventories, cluster.result.hosts);
  return cluster;
}

TEST(FleetAddresses, ADeadPortIsNamedAndMovesNoHostToAnotherNetwork) {
  std::vector<Inventory> inventories;
  with_rails(4, 2, " --device all", [&](const auto& all) { inventories = all; });
  inventories[0].offers.erase(inventories[0].offers.begin());
  inventories[0].has_link["r0"] = false;
  std::vector<Host> hosts(4);
  refuse_dead_ports(hosts, inventories);
  choose_addresses(hosts, transformed(inventories, &Inventory::offers), {});
  EXPECT_THAT(
      transformed(hosts,
                  [](const Host& one) { return one.error ? one.error->what() : one.device; }),
      ElementsAre("has no link on r0, unlike most hosts", "r0", "r0", "r0"));
}

TEST(FleetText, OneLinkWithoutAThresholdIsNotJudgedInSilence) {
  const auto shown = [](std::size_t hosts, const char* flags) {
    return Simulation(hosts, flags, [](Pair) { return 1; }).run().shown(false);
  };
  EXPECT_THAT(shown(2, ""), HasSubstr("give --min-bandwidth"));
  for (const std::string& text : {shown(2, " --min-bandwidth 1M"), shown(3, "")})
    EXPECT_THAT(text, testing::Not(HasSubstr("give --min-bandwidth")));
}

TEST(FleetRails, NameTheBadAdapterAndWhatWasLeftOut) {
  Simulation cluster = with_rails(4, 4, " --device r[0-2]", [](std::vector<Inventory>& all) {
    all[1].offers.erase(all[1].offers.begin());
    all[2].has_link.erase("r1");
  });
  cluster.speed = [](Pair pair) { return has(pair, 2 * 4 + 3) ? 0.5 : 1; };
  const std::string text = cluster.run().shown(false);
  EXPECT_EQ(cluster.result.readings.size(), 6U + 6 + 12);
  for (const char* part : {"cannot_serve r0@n1: has no address", "cannot_serve r1@n2: is missing",
                           "bad_host r2@n3: 6 of 6 runs", "not tested: r3@n[0-3],spare@n[0-3]",
                           "found 3 bad adapters"})
    EXPECT_THAT(text, HasSubstr(part));
  EXPECT_THAT(text, testing::ContainsRegex("fleet 'n.[0-2].3.' .* --device=r2\n"));
}

TEST(FleetRails, OfTwoHostsTheOneWithoutALinkIsNamed) {
  Simulation cluster =
      with_rails(2, 2, " --device all", [](auto& all) { all[1].has_link["r1"] = false; });
  EXPECT_THAT(cluster.run().shown(false), HasSubstr("cannot_serve r1@n1: has no link"));
}

TEST(FleetRails, OneThatIsSlowOrDeadEverywhereIsOneFinding) {
  Simulation cluster = with_rails(20, 8, " --device all", [](auto&) {});
  cluster.speed = [](Pair pair) {
    return pair.client / 20 == 2 ? kFails : pair.client / 20 == 5 || has(pair, 3) ? 0.5 : 1;
  };
  const std::string text = cluster.run().shown(false);
  EXPECT_THAT(text, HasSubstr("all_bad r5@n[0-19]: 380 of 380 runs were slow"));
  EXPECT_THAT(text, HasSubstr("found no good run on r2 and no good run on r5 and 1 bad adapter "
                              "(r0@n3)\n"));
  EXPECT_EQ(cluster.runs, cluster.result.readings.size());  // none was repeated
}

TEST(FleetText, EachCulpritOfAnIncastIsRepeatedWithItsOwnTargetAndLimit) {
  Simulation cluster(9, " --pattern incast", [](Pair pair) {
    return pair == Pair{0, 1} ? kFails : pair == Pair{2, 1} ? 0.1 : pair == Pair{3, 4} ? 0.2 : 1;
  });
  const Json findings = Json::parse(cluster.run().shown(true)).at("findings");
  EXPECT_THAT(transformed(findings, [](const Json& one) { return text_in(one, "reproduce"); }),
              ElementsAre(testing::EndsWith("--target=n1 --network=192.0.2.0/24"),
                          testing::ContainsRegex("--target=n1 .*--min-bandwidth"),
                          testing::ContainsRegex("--target=n4 .*--min-bandwidth")));
}

TEST(FleetRails, AThousandHostsOfEightRailsNeedOnlyTheRunsOfEachRail) {
  Simulation cluster = with_rails(1000, 8, " --device all --pattern ring", [](auto&) {});
  cluster.speed = [](Pair pair) { return has(pair, 5432) ? 0.5 : 1; };
  EXPECT_THAT(cluster.run().culprits(), ElementsAre("5432"));
  EXPECT_EQ(cluster.result.hosts[5432].name, "r5@n432");
  EXPECT_EQ(cluster.result.readings.size(), 8U * 2 * 1000);
}

TEST(FleetLauncher, GetsTheHostAndLeavesOtherPercentSignsAlone) {
  const auto tool = [](const Words& words) {
    const Command& fleet = *find_in(commands(), "fleet", &Command::name);
    return options_of(parse_arguments(fleet, words)).access.tool;
  };
  EXPECT_EQ(tool({"--launcher=go 5% %hx --", "--remote-path=/a%h"}),
            "go 5%% %{h}x -- " + shell_word("/a%%h"));
  EXPECT_THAT(tool({"--launcher=srun"}), testing::EndsWith("--nodelist=%{h} krpingctl"));
  EXPECT_THAT(error_from([&] { tool({"--launcher=kubectl exec"}); }).what(),
              HasSubstr("no place for the host"));
}

TEST(FleetAddresses, AreOnTheNetworkThatMostShare) {
  EXPECT_THAT(chosen({{"192.0.2.1/24", "198.51.100.1/24"}, {"198.51.100.2/24"}}),
              ElementsAre("198.51.100.1", "198.51.100.2"));
  EXPECT_THAT(chosen({{"192.0.2.1/24", "198.51.100.1/24"}, {"198.51.100.2/24", "192.0.2.2/24"}}),
              ElementsAre("192.0.2.1", "192.0.2.2"));
  EXPECT_THAT(chosen({{"192.0.2.1/31", "2001:db8:1::1/64"}, {"192.0.2.3/31"}}),
              ElementsAre("192.0.2.1", "192.0.2.3"));
  EXPECT_THAT(chosen({{"192.0.2.1/24", "2001:db8:1::1/64"}, {"192.0.2.2/24"}}, "2001:db8::/32"),
              ElementsAre("2001:db8:1::1", "none"));
}

Words chosen_hosts(const Arguments& args) {
  return expand_hosts(args.operands, args.all("hostfile"), args.all("exclude"));
}

TEST(FleetHosts, AreReadAsPeopleSaveThem) {
  for (const char* text : {"a\nn[1,2]\nb", "\xef\xbb\xbf# rack\r\na\r\n\r\n n[1,2] # two\r\nb\r\n",
                           "a\rn[1, 2]\rb\r", "a, n[1,2],b,", "a slots=4\nn[1,2]:8\n\"b\"\t\n"})
    EXPECT_THAT(node_sets_in(text, "f"), ElementsAre("a", "n[1,2]", "b")) << text;
  EXPECT_THAT(node_sets_in("2001:db8::1 @slurm:7 @a!n3", "f"),
              ElementsAre("2001:db8::1", "@slurm:7", "@a!n3"));
}

TEST(FleetHosts, AreNeverCodeOrOptions) {
  for (const std::string word :
       {"a;b", "$(id)", "`id`", "@a|b", "@$x", "-oProxyCommand=x", "a,-v", "a'b", "a>b", "a\\b",
        "a%h", "root@a", "x=1", "a\xc2\xa0", "\x1b"}) {
    const Error error = error_from([&] { node_sets_in("ok\n" + word, "'f'"); });
    EXPECT_EQ(error.exit, ExitCode::usage) << word;
    EXPECT_THAT(error.what(), HasSubstr("line 2 of 'f'"));
  }
  EXPECT_THAT(error_from([] { node_sets_in("\xff\xfen", "f"); }).what(), HasSubstr("UTF-16"));
}

TEST(FleetHosts, AreExpandedByNodesetAndFoldedBack) {
  const auto names =
      chosen_hosts(typed("fleet r[1-2]n[08-10].x,login n[9-11],n9 --exclude r2n09.x"));
  EXPECT_EQ(names.size(), 9U);
  EXPECT_EQ(fold(names), "login,n[9-11],r1n[08-10].x,r2n[08,10].x");
  EXPECT_EQ(chosen_hosts(typed("fleet " + fold(names))), names);
}

TEST(FleetFlags, EachMistakeIsToldBeforeAnyLogin) {
  for (const auto& [line, cause] : std::vector<std::pair<std::string, const char*>>{
           {"n[1-99999999999]", "limit of 4096"},
           {"n[1-999]x[1-999]", "limit of 4096"},
           {"n[0-4096]", "limit of 4096"},
           {"n[3-1", "nodeset cannot list"},
           {"a/b", "not a host's name"},
           {"a --exclude a", "empty"},
           {"--hostfile /dev/zero", "limit of 1M"},
           {"--hostfile /", "cannot read"},
           {"a --test reg", "no --test"},
           {"a --size 1..4", "one value for each"},
           {"a --qps 1,2", "one value for each"},
           {"a --count 0", "endless"},
           {"a --test ping --op read", "--op does not go"},
           {"a --test doctor --pattern ring", "--pattern does not go"},
           {"a --only x", "--only does not go"},
           {"a --target a", "--target does not go"},
           {"a --max-latency 5", "--max-latency does not go"},
           {"a --tolerance 30%", "not a factor"},
           {"a --fanout 0", "out of range"},
           {"a --network ib0", "not a network"},
           {"a --remote-path -s", "not a plain path"}}) {
    const Error error = error_from([&, args = typed("fleet " + line)] {
      options_of(args);
      chosen_hosts(args);
    });
    EXPECT_EQ(error.exit, ExitCode::usage) << line;
    EXPECT_THAT(error.what(), HasSubstr(cause)) << line;
  }
}

}  // namespace
}  // namespace krping::fleet
