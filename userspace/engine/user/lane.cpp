// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The further ends of a run with qps=.
#include "engine/user/end.hpp"
#include "engine/user/listener.hpp"

namespace krping::user {
namespace {

// Clients choose how many, so a server needs a limit.
constexpr unsigned int kMostLanes = 1024;
std::atomic<unsigned int> live_lanes = 0;

// A base, so that it is made before the end and outlasts it.
struct LaneResult {
  LaneResult() { live_lanes++; }
  LaneResult(const LaneResult&) = delete;
  LaneResult& operator=(const LaneResult&) = delete;
  ~LaneResult() { live_lanes--; }

  krp_result own{};
};

struct Lane final : LaneResult, End {
  explicit Lane(End& first)
      : End(first.loop(), first.pool(), own, krp_is_client(&first) ? nullptr : &first.listener()) {}

  static std::unique_ptr<Lane> take(krp_end* end) {
    return std::unique_ptr<Lane>(static_cast<Lane*>(end));
  }
};

}  // namespace
}  // namespace krping::user

using krping::user::End;
using krping::user::guarded;
using krping::user::Lane;

int krp_lane_create(krp_end* end, krp_end** lane) {
  if (krping::user::live_lanes >= krping::user::kMostLanes)
    return krp_fail(end, -EBUSY, "use a smaller qps=, or wait for other runs to end",
                    "the limit of %u further queue pairs at once is reached",
                    krping::user::kMostLanes);
  return guarded(end, [&] { *lane = new Lane(End::of(end)); });
}

int krp_lane_start(krp_end* end, krp_end* lane) {
  End& other = End::of(lane);
  const bool serves = !krp_is_client(end);
  const int err = guarded(end, [&] {
    if (serves) other.listener().expect(other);
    other.start({});
  });
  if (err == 0) return 0;
  if (serves) other.listener().connected(other);
  Lane::take(lane).reset();
  return err;
}

void krp_lane_stop(krp_end* lane, int /*why*/) {
  const auto held = End::of(lane).loop().lock();
  End::of(lane).stop();
}

void krp_lane_join(krp_end* /*end*/, krp_end* lane, krp_failure* failure) {
  const auto owned = Lane::take(lane);
  owned->join();
  *failure = owned->own.failure;
}
