// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tests many hosts at once, and names the bad host or link. docs/guide/cluster.md describes it.
//
// run_fleet() starts an agent on each host (agent.hpp), has the agents run rounds of tests between
// pairs of hosts, and then judges and shows the readings (leader.hpp).
#pragma once

#include <chrono>

#include "base/output.hpp"
#include "base/portable.hpp"
#include "result/fleet.hpp"

namespace krping::fleet {

using Words = std::vector<std::string>;

enum class Pattern { pairs, ring, incast };
constexpr auto kPatternNames = std::to_array<const char*>({"pairs", "ring", "incast"});

// How to reach the hosts.
struct Access {
  Words clush{"clush"};            // with the user and ssh's options
  std::string tool = "krpingctl";  // shell code that runs krpingctl on a host
  bool by_launcher = false;        // in place of ssh; `tool` then begins with it, and runs here
  std::size_t fanout = 64;
  std::chrono::milliseconds login{30'000};
  std::chrono::milliseconds timeout{10'000};  // a host that is silent for this long is lost
};

struct Criteria {
  bool is_rate = true;  // otherwise a time, where less is better
  std::optional<double> threshold;
  double tolerance = 1.5;  // without a threshold: how many times worse than typical is bad
};

struct FleetOptions {
  std::string test;  // a command: bw, io, lat, ping, doctor or check
  Pattern pattern = Pattern::pairs;
  std::optional<std::string> target;  // of an incast
  std::optional<std::string> device;
  Words rails;  // in its place: patterns of the adapters to test, each against its like
  std::optional<krp_addr> network;
  std::optional<std::uint64_t> direct_port;  // with --connect direct: the first rail's TCP port
  Access access;
  Criteria criteria;
  std::string figure = "p50";       // which figure of a latency is judged
  Words words;                      // the test's command line, without addresses
  Words serve;                      // the servers' command line
  std::chrono::milliseconds limit;  // how long either may take
  Words repeat_flags;               // the user's flags that a finding's `reproduce` line keeps

  bool is_between_hosts() const { return test != "doctor" && test != "check"; }
};

// Returns the node sets in a list, such as "node[1-4]" and "@rack2". Throws a usage error that
// names `source` and the line, for anything that a shell or ssh could take for more than a name.
Words node_sets_in(std::string_view text, const std::string& source);

// Expands the hosts in `lists` and `files`, or else in Slurm's allocation, and removes those in
// `excluded`. Throws a usage error if none or too many are left.
Words expand_hosts(const Words& lists, const Words& files, const Words& excluded);

// An RDMA address that a host has.
struct Offer {
  std::string device;  // with its port, unless that is 1
  krp_addr address{};  // with its prefix; ::/0 for a port that is reached by its LID
};

// What a host has to test with.
struct Inventory {
  std::vector<Offer> offers;
  std::map<std::string, bool> has_link;  // for each adapter, named as in an Offer
};

// addresses.cpp. Sets the error of a host that has no link on an adapter that most hosts use.
// Otherwise the test would move to a network that all still share, and pass.
void refuse_dead_ports(std::vector<Host>& hosts, const std::vector<Inventory>& inventories);

// Picks each host's address from its offers inside `wanted`: a point-to-point one if
// most hosts have such, or the one on the network that most share. Sets the error of a host that
// has none.
void choose_addresses(std::vector<Host>& hosts, std::vector<std::vector<Offer>> offers,
                      const std::optional<krp_addr>& wanted);

// Gives each of the `hosts` an entry for each adapter that the options name, rail by rail. With
// --device all, a rail that no host can use, or only one of many, is left out.
std::vector<Host> split_into_rails(const std::vector<Host>& hosts,
                                   const std::vector<Inventory>& inventories,
                                   const FleetOptions& options);

// The adapters that have no entry in `tested`, as in "mlx5_1@node7". Unless that has rails, only
// those with a link.
Words adapters_left_out(const std::vector<Host>& hosts, const std::vector<Inventory>& inventories,
                        const std::vector<Host>& tested);

// Runs the test and shows its result. Throws the verdict unless it is a pass.
void run_fleet(const FleetOptions& options, const Words& names, Output& out);

}  // namespace krping::fleet
