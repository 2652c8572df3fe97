// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Correct verbs: what must become of each request of a probe. It knows transports, and no driver.
#pragma once

#include "check/judgement.hpp"
#include "check/shadow.hpp"

namespace krping::check {

// What must become of a request: success, or refusal by whom.
enum class Fate {
  success,
  maybe,  // the specifications allow both
  sender,
  key_operation,
  responder,
  misaligned,
  receiver,
  too_long,
};

// As verbs number a completion's opcode.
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

struct Request {
  std::size_t step = 0;
  Opcode opcode = kSend;
  std::string words;  // such as "WRITE of 100 bytes from 0x10000000 to 0x30000000"
  Traits traits = 0;
  bool signalled = true;
  bool fenced = false;
  bool inlined = false;
  bool lax = false;

  Fate fate = Fate::success;
  std::string why;         // completes "a WRITE ..."
  bool tolerated = false;  // to accept it all the same is only a note
  // It needs this feature, which a driver may lack whatever it advertises.
  const char* optional = nullptr;
  // A driver can see these without the peer, and so may refuse the post.
  bool wrong_here = false;
  bool wrong_receive = false;

  std::uint32_t len = 0;
  Extents from;       // only what its keys allow
  Extents to;         // likewise
  bool racy = false;  // no fence orders it against a READ
  std::uint64_t operand = 0;
  std::uint64_t miss = 0;

  bool has_receive = false;
  std::uint64_t receive_value = 0;  // as in KRP_SEEN_RECEIVED
};

const char* name_of(Opcode opcode);

inline bool fetches(const Request& request) {
  return request.opcode == kRead || request.opcode == kSwap || request.opcode == kAdd;
}

struct Chain {
  std::vector<Request> requests;
  bool drains = false;
  bool unordered = false;  // a key is taken from under a READ, so anything may fail
};

// The state of every key, as a probe's steps change it.
class Verbs {
 public:
  Verbs(const Program& program, const Limits& client, const Limits& target);

  // `mapped` is how much of its list a step's region came to hold.
  void add(Chain& chain, std::size_t index, std::uint32_t mapped);
  void end_turn(Chain& chain, std::size_t last_step);

  Traits traits_of(const krp_probe_layout& layout, bool target) const;

 private:
  struct Region {
    krp_probe_layout layout{};
    std::uint32_t len = 0;
    std::uint32_t rights = 0;
    unsigned int registrations = 0;
    bool valid = false;
    bool freed = false;
    bool being_read_into = false;
  };
  struct Access {
    Extents allowed;
    const char* wrong = nullptr;
    bool key_is_good = true;
  };

  Request begin(const Chain& chain, std::size_t step, Opcode opcode);
  void add_registration(Chain& chain, std::size_t index, std::uint32_t mapped);
  void invalidate(Request& request, unsigned int index, std::uint64_t age, Fate by);
  void add_transfer(Chain& chain, std::size_t index, std::uint32_t nth);
  Access local_access(Request& request, const krp_probe_series& series, std::uint32_t nth);
  Access receive_access(Request& request, const krp_probe_series& series, std::uint32_t nth);
  Access remote_access(Request& request, krp_probe_range range);
  Access access(Request& request, unsigned int index, krp_probe_range range, std::uint64_t age,
                std::uint32_t right);
  std::string address(unsigned int index, long long offset) const;

  const Program& program_;
  std::array<Limits, 2> limits_;
  std::array<Region, std::size_t{2} * KRP_PROBE_REGIONS> regions_{};
  std::uint64_t requests_ = 0;
};

}  // namespace krping::check
