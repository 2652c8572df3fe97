// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fleet/schedule.hpp"

namespace krping::fleet {
namespace {

void add_both_ways(std::vector<Turn>& turns, Turn turn) {
  turns.push_back(turn);
  for (Pair& pair : turn) std::swap(pair.client, pair.server);
  turns.push_back(std::move(turn));
}

}  // namespace

// The circle method: an odd number sit in a circle and face each other across it. That leaves one
// over, who meets the host outside the circle, if there is one.
std::vector<Turn> all_pairs(const std::vector<HostId>& hosts) {
  std::vector<Turn> turns;
  if (hosts.size() < 2) return turns;
  const std::size_t seats = (hosts.size() - 1) | 1;
  for (std::size_t round = 0; round < seats; round++) {
    Turn turn;
    if (seats < hosts.size()) turn.push_back({hosts[round], hosts.back()});
    for (std::size_t away = 1; away <= seats / 2; away++)
      turn.push_back({hosts[(round + away) % seats], hosts[(round + seats - away) % seats]});
    add_both_ways(turns, std::move(turn));
  }
  return turns;
}

std::vector<Turn> ring(const std::vector<HostId>& hosts) {
  std::vector<Turn> turns;
  if (hosts.size() < 2) return turns;
  Turn turn;
  for (std::size_t i = 0; i < hosts.size(); i++)
    turn.push_back({hosts[i], hosts[(i + 1) % hosts.size()]});
  add_both_ways(turns, std::move(turn));
  if (hosts.size() == 2) turns.pop_back();  // the next is the one before
  return turns;
}

std::vector<Turn> incast(const std::vector<HostId>& hosts, const std::vector<HostId>& targets) {
  std::vector<Turn> turns;
  for (const HostId target : targets) {
    Turn& turn = turns.emplace_back();
    for (const HostId host : hosts)
      if (host != target) turn.push_back({host, target});
  }
  return turns;
}

}  // namespace krping::fleet
