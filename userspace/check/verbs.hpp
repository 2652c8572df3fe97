// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The parts of the model: what each request must do (verbs.cpp), what memory must then hold
// (shadow.cpp), and whether a batch did all that (batch.cpp). They know transports, but no driver.
#pragma once

#include <map>

#include "check/model.hpp"

namespace krping::check {

// A range of either end's memory, named by its position in the fill pattern.
struct Extent {
  std::uint32_t position = 0;
  std::uint32_t len = 0;
};

using Extents = std::vector<Extent>;
using Bytes = std::vector<std::uint8_t>;

bool overlap(const Extents& a, const Extents& b);
// How far into `extents` the byte at `position` is.
std::optional<std::uint32_t> offset_in(const Extents& extents, std::uint32_t position);
// The position of the byte that is `offset` bytes into `extents`.
std::optional<std::uint32_t> position_in(const Extents& extents, std::uint32_t offset);

// Between what memory should hold and what it holds.
struct Difference {
  std::uint32_t position = 0;  // of the first wrong byte
  std::uint64_t count = 0;
  bool untouched = false;               // that byte still has its value from before the batch
  std::optional<std::uint32_t> source;  // else the position that it is a copy of, if any
};

// A copy of both ends' memory during one batch.
class Shadow {
 public:
  explicit Shadow(std::uint64_t seed) : seed_(seed) {}

  // Call these first, in the order in which the transfers should happen.
  Bytes read(const Extents& from);
  Bytes original(const Extents& from) const;
  void write(const Extents& to, const Bytes& bytes);
  // Accepts any bytes there at the end of the batch.
  void leave_open(const Extents& extents);
  bool is_open(const Extents& extents);

  // Call this last. `changes` are COPY and BYTES observations that lie within the memory.
  std::optional<Difference> compare(const std::vector<krp_observation>& changes);

 private:
  static constexpr std::uint32_t kBlock = 4096;
  struct Block {
    std::array<std::uint8_t, kBlock> wanted, found;
    std::vector<bool> open;  // empty if none is
  };

  template <typename Visit>
  void each(const Extents& extents, const Visit& visit);
  void observe(const krp_observation& change);

  std::uint64_t seed_;
  std::map<std::uint32_t, Block> blocks_;  // only those that something touched
};

// The outcome that verbs require of a request: success, or who refuses it. Code relies on the
// order.
enum class Expected {
  success,
  maybe,  // the specifications allow both
  sender,
  key_operation,
  responder,
  misaligned,
  receiver,
  too_long,
};

// Completion opcodes, numbered as in ib_wc and ibv_wc.
enum Opcode : std::uint8_t {
  kSend = 0,
  kWrite = 1,
  kRead = 2,
  kSwap = 3,
  kAdd = 4,
  kInvalidate = 6,
  kRegister = 7,
  kReceive = 128,
  kReceiveImmediate = 129,
};

// Of a successful completion. The kernel has moved its opcode for REG_MR between releases.
inline Opcode opcode_of(const krp_observation& wc) {
  const auto opcode = static_cast<Opcode>(wc.value & KRP_WC_OPCODE);
  return opcode > kRegister && opcode < kReceive ? kRegister : opcode;
}

// One request of a batch, with what it must do.
struct WorkRequest {
  std::size_t step = 0;
  Opcode opcode = kSend;
  std::string words;  // such as "WRITE of 100 bytes from 0x10000000 to 0x30000000"
  Traits traits = 0;
  bool signalled = true;
  bool fenced = false;
  bool inlined = false;
  bool lax = false;

  Expected expected = Expected::success;
  std::string why;         // it must be refused, in words that follow "a WRITE"
  bool tolerated = false;  // a driver that accepts it anyway gets only a note
  Feature needs = Feature::none;
  // A driver can detect these errors without the peer, and so may refuse the post.
  bool wrong_here = false;
  bool wrong_receive = false;

  std::uint32_t len = 0;
  Extents from;       // only the bytes that its keys allow
  Extents to;         // likewise
  bool racy = false;  // no fence orders it against a READ
  std::uint64_t operand = 0;
  std::uint64_t miss = 0;

  bool has_receive = false;
  std::uint64_t receive_value = 0;  // as in KRP_SEEN_RECEIVED
};

const char* name_of(Opcode opcode);

inline bool is_atomic(const WorkRequest& request) {
  return request.opcode == kSwap || request.opcode == kAdd;
}
inline bool fetches(const WorkRequest& request) {
  return request.opcode == kRead || is_atomic(request);
}

struct Chain {
  std::vector<WorkRequest> requests;
  bool drains = false;
  bool unordered = false;  // a READ's key is invalidated without a fence, so anything may fail
};

// Tracks the state of every key through a probe's steps, and turns the steps into requests.
class Verbs {
 public:
  Verbs(const Program& program, const std::array<Limits, 2>& limits)
      : program_(program), limits_(limits) {}

  // Appends the requests of step `index`. `mapped` is the number of bytes that the step mapped.
  void add(Chain& chain, std::size_t index, std::uint32_t mapped);
  // Appends the SEND with which the engine ends some batches.
  void end_batch(Chain& chain, std::size_t last_step);

  Traits traits_of(const krp_probe_layout& layout, bool target) const;

 private:
  struct Region {
    krp_probe_layout layout{};
    std::uint32_t len = 0;
    std::uint32_t access = 0;
    unsigned int registrations = 0;
    bool valid = false;
    bool freed = false;
    bool being_read_into = false;
  };
  struct Access {
    Extents allowed;
    const char* wrong = nullptr;
    bool key_is_good = true;
    bool lacks_local_write = false;
  };

  WorkRequest begin(const Chain& chain, std::size_t step, Opcode opcode);
  void add_registration(Chain& chain, std::size_t index, std::uint32_t mapped);
  void invalidate(WorkRequest& request, unsigned int index, std::uint64_t age, Expected by);
  void add_transfer(Chain& chain, std::size_t index, std::uint32_t nth);
  Access local_access(WorkRequest& request, const krp_probe_series& series, std::uint32_t nth);
  Access receive_access(WorkRequest& request, const krp_probe_series& series, std::uint32_t nth);
  Access remote_access(WorkRequest& request, krp_probe_range range);
  Access check_access(WorkRequest& request, unsigned int index, krp_probe_range range,
                      std::uint64_t age, std::uint32_t needed);
  static std::string why_wrong(const char* side, const Access& access);
  std::string address(unsigned int index, long long offset) const;

  const Program& program_;
  std::array<Limits, 2> limits_;
  std::array<Region, std::size_t{2} * KRP_PROBE_REGIONS> regions_{};
  std::uint64_t requests_ = 0;
};

// The rules that a plain run can break too.
constexpr const char* kValidFails = "a valid request fails";
constexpr const char* kLost = "a completion never comes";
constexpr const char* kWrongData = "data is wrong";

// Of a region of `len` bytes from the address `first` on.
Traits address_traits(std::uint64_t first, std::uint64_t len);
// Of a request of `len` bytes.
Traits length_traits(std::uint64_t len);

// Something that a batch got wrong, or that is worth a note.
struct Violation {
  Verdict verdict = Verdict::fail;
  std::string rule;
  std::string detail;
  std::size_t step = 0;
  Traits traits = 0;
  bool is_common = false;  // a note that many cases get, so any other note replaces it
  Feature refused = Feature::none;
};

// The steps up to a '/' in a probe, with what was observed while they ran.
struct Batch {
  const Program& program;
  const Chain& chain;
  const std::vector<krp_observation>& seen;
  std::size_t last_step = 0;
  std::size_t idle_receives = 0;  // posted earlier, with no SEND for them
  std::uint64_t seed = 0;
  bool iwarp = false;
};

struct BatchResult {
  std::optional<Violation> violation;
  bool is_last = false;  // a request was refused, or the state of the keys is unknown
};

BatchResult judge_batch(const Batch& batch);
// narrate.cpp: a line for each call, completion and change of memory.
std::vector<std::string> narrate_batch(const Batch& batch, std::size_t first_step,
                                       const std::array<Limits, 2>& limits);

}  // namespace krping::check
