// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/turn.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace krping::check {
namespace {

constexpr const char* kValidFails = "a valid request fails";
constexpr const char* kLost = "a completion never comes";

using Completions = std::vector<std::optional<krp_observation>>;

std::string status_name(unsigned int status) {
  return fmt::format("{} ({})", krp_status_info(status)->name, status);
}

// The statuses that say why a request was refused. Devices differ among the local ones.
bool status_fits(Fate fate, unsigned int status, bool iwarp) {
  const auto among = [status](std::initializer_list<unsigned int> all) {
    return std::find(all.begin(), all.end(), status) != all.end();
  };
  switch (fate) {
    case Fate::sender:
    case Fate::key_operation:
      return among({1, 2, 4, 6, 8});
    case Fate::responder:
      return iwarp || status == 10;
    case Fate::misaligned:
      return iwarp || status == 9;
    case Fate::receiver:
      return iwarp || among({9, 10, 11});
    case Fate::too_long:
      return iwarp || among({9, 11});
    default:
      return true;
  }
}

// A responder may acknowledge such a SEND before it looks at the key, so only its receive tells.
bool invalidates_remotely(const Request& request) {
  return request.opcode == kSend && (request.receive_value & KRP_WC_INV) != 0;
}

// Checks throw the first Breach that fails.
class Judge {
 public:
  explicit Judge(const Turn& turn) : turn_(turn), requests_(turn.chain.requests) {}
  TurnResult run();

 private:
  [[noreturn]] void fail(std::size_t index, const std::string& rule, const std::string& what,
                         bool by_traits = true) const;
  Breach breach(std::size_t index, const std::string& rule, const std::string& what,
                bool by_traits) const;
  void note(std::size_t index, const std::string& rule, const std::string& what,
            bool is_habit = false);
  void check_fence(std::size_t late, std::size_t early) const;
  Completions collect(krp_seen kind, const std::vector<std::size_t>& owners) const;
  bool failed(std::size_t index) const;
  bool succeeded(std::size_t index) const;
  bool is_loose(std::size_t index) const;
  void move_early_error();
  void check_refusal();
  void check_status();
  void check_success(std::size_t index);
  void check_send(std::size_t index);
  void check_receive(std::size_t nth) const;
  void expect_bytes(Shadow& shadow, std::size_t index) const;
  void check_memory() const;
  [[noreturn]] void blame(const Difference& wrong) const;

  const Turn& turn_;
  const std::vector<Request>& requests_;
  std::vector<std::size_t> receivers_;  // the request of each receive, or past the last
  Completions sent_, received_;
  std::vector<std::optional<krp_observation>> receive_of_;  // by request
  std::size_t stop_ = 0;  // the request that is refused, or past the last
  std::optional<Breach> lesser_;
};

Breach Judge::breach(std::size_t index, const std::string& rule, const std::string& what,
                     bool by_traits) const {
  if (index >= requests_.size()) return {Verdict::fail, rule, what, turn_.last_step, 0};
  const Request& request = requests_[index];
  const std::string place =
      requests_.size() > 2 ? fmt::format(" (request {} of {})", index + 1, requests_.size()) : "";
  return {Verdict::fail, rule, fmt::format("the {}{} {}", request.words, place, what), request.step,
          by_traits ? request.traits : 0};
}

void Judge::fail(std::size_t index, const std::string& rule, const std::string& what,
                 bool by_traits) const {
  throw breach(index, rule, what, by_traits);
}

void Judge::note(std::size_t index, const std::string& rule, const std::string& what,
                 bool is_habit) {
  if (lesser_ && (is_habit || !lesser_->is_habit)) return;
  lesser_ = breach(index, rule, what, false);
  lesser_->verdict = Verdict::note;
  lesser_->is_habit = is_habit;
}

// Requests up to `early` have completed before `late`, which is ahead of them.
void Judge::check_fence(std::size_t late, std::size_t early) const {
  for (std::size_t i = late + 1; i <= early && fetches(requests_[late]); i++) {
    if ((requests_[i].traits & bit(Trait::fenced)) == 0) continue;
    Breach ignored = breach(i, "a request does not wait for the READ ahead of it",
                            "has a fence, and completed first", false);
    ignored.traits = bit(Trait::fenced);
    throw Breach(ignored);
  }
}

// One queue's completions by request. They must come once each, and in order.
Completions Judge::collect(krp_seen kind, const std::vector<std::size_t>& owners) const {
  const std::string queue = kind == KRP_SEEN_SENT ? "send queue" : "receive queue";
  Completions all(owners.size());
  std::optional<std::size_t> latest;
  for (const krp_observation& one : turn_.seen) {
    if (one.kind != kind) continue;
    for (std::size_t at = one.at; at < std::size_t{one.at} + one.count; at++) {
      if (at >= all.size() || all[at])
        fail(at < all.size() ? owners[at] : SIZE_MAX, "a request completes twice",
             "completed a second time on the " + queue, false);
      if (latest && at < *latest) {
        const std::size_t other = owners[*latest];
        if (kind == KRP_SEEN_SENT) check_fence(at, other);
        fail(owners[at],
             fmt::format("{} completions come out of order", one.code != 0 ? "flushed" : queue),
             fmt::format("completed after a {} that was posted behind it",
                         name_of(kind == KRP_SEEN_SENT ? requests_[other].opcode : kReceive)),
             false);
      }
      if ((one.value & KRP_WC_OTHER_QP) != 0)
        fail(owners[at], "a completion names the wrong queue pair", "came with another qp", false);
      all[at] = one;
      latest = at;
    }
  }
  return all;
}

bool Judge::failed(std::size_t index) const {
  const auto& sent = sent_[index];
  if (sent && sent->code != 0) return true;
  // iWARP completes a SEND or WRITE once it has left, so only a receive tells its fate.
  const Request& request = requests_[index];
  const bool outbound = request.opcode == kWrite || request.opcode == kSend;
  if (!(turn_.iwarp && outbound) && !invalidates_remotely(request)) return false;
  for (std::size_t i = index; i < requests_.size(); i++) {
    if (const auto& receive = receive_of_[i]) return receive->code != 0;
    if (const auto& read = sent_[i]; read && read->code == 0 && fetches(requests_[i])) return false;
  }
  return true;
}

// An unsignalled request has succeeded if a later one has.
bool Judge::succeeded(std::size_t index) const {
  if (failed(index)) return false;
  for (std::size_t i = index; i < requests_.size(); i++)
    if (const auto& sent = sent_[i]) return sent->code == 0;
  return false;
}

// Whether a valid request may be lost, as the connection goes while it is under way.
bool Judge::is_loose(std::size_t index) const {
  if (turn_.chain.drains || turn_.chain.unordered) return true;
  if (stop_ == requests_.size()) return false;
  const Request& refused = requests_[stop_];
  if (index > stop_) return fetches(refused) && refused.fate <= Fate::sender;
  return turn_.iwarp || fetches(requests_[index]) || refused.fate <= Fate::key_operation;
}

// A driver may give an error to the oldest request that has no completion yet, and flush the rest
// with the one that failed. This puts the error where it belongs, so that all else is still judged.
void Judge::move_early_error() {
  const auto is_error = [](const auto& sent) { return sent && sent->code != 0; };
  const std::size_t first = std::ranges::find_if(sent_, is_error) - sent_.begin();
  std::size_t wrong = first;
  while (wrong < requests_.size() && requests_[wrong].fate == Fate::success &&
         !requests_[wrong].signalled)
    wrong++;
  if (wrong == first || wrong == requests_.size() || requests_[wrong].fate == Fate::success) return;
  const auto error = sent_[first];
  auto& flush = sent_[wrong];
  if (!error || error->code == KRP_WC_FLUSHED || !flush || flush->code != KRP_WC_FLUSHED) return;
  note(first, "an error is given to an earlier, unsignalled request",
       "completed with the status of a later one");
  flush->code = error->code;
  for (std::size_t i = first; i < wrong; i++) sent_[i].reset();
}

// Finds the request that ends the connection.
void Judge::check_refusal() {
  for (stop_ = 0; stop_ < requests_.size(); stop_++) {
    const Request& request = requests_[stop_];
    if (request.fate == Fate::success || (request.fate == Fate::maybe && !failed(stop_))) continue;
    const auto& receive = receive_of_[stop_];
    const bool accepted = succeeded(stop_) || (receive && receive->code == 0);
    if (!accepted || request.fate == Fate::maybe) return;
    const std::string rule = fmt::format("a request {} is accepted", request.why);
    if (!request.tolerated) fail(stop_, rule, "had to be refused, and succeeded", false);
    note(stop_, rule, "had to be refused, and succeeded");
  }
}

void Judge::check_status() {
  const Request& request = requests_[stop_];
  const auto& sent = sent_[stop_];
  const bool local = request.fate <= Fate::key_operation;
  if (!local && invalidates_remotely(request)) return;
  if (!sent && request.fate != Fate::maybe && (local || !turn_.iwarp))
    fail(stop_, "a failed request has no completion", "was refused in silence", false);
  if (!sent || request.lax || turn_.chain.drains || turn_.chain.unordered) return;
  if (request.fate == Fate::key_operation && sent->code == KRP_WC_GENERAL) {
    note(stop_, "a failed key operation is only a general error",
         fmt::format("{} completed with {}", request.why, status_name(sent->code)));
  } else if (!status_fits(request.fate, sent->code, turn_.iwarp)) {
    lesser_ =
        breach(stop_,
               fmt::format("a {} error is reported as {}", local ? "local" : "remote",
                           krp_status_info(sent->code)->name),
               fmt::format("{} completed with {}", request.why, status_name(sent->code)), false);
  }
  const auto& receive = receive_of_[stop_];
  if (request.fate == Fate::too_long && receive && receive->code == KRP_WC_FLUSHED) {
    const char* rule = "a receive that is too short is only flushed";
    if (turn_.iwarp) return note(stop_, rule, "left no length error at its receive");
    lesser_ = breach(stop_, rule, "left no length error at its receive", false);
  }
}

// The kernel's opcodes for REG_MR have moved between releases, and no consumer reads them.
void Judge::check_success(std::size_t index) {
  const Request& request = requests_[index];
  const krp_observation sent = sent_[index].value_or(krp_observation{});
  if (!request.signalled)
    fail(index, "an unsignalled request completes", "gave a completion", false);
  const auto opcode = sent.value & KRP_WC_OPCODE;
  if (request.opcode == kRegister ? opcode < kRegister : opcode != request.opcode) {
    fail(index, fmt::format("a {} completes with the wrong opcode", name_of(request.opcode)),
         fmt::format("completed with opcode {}", opcode), false);
  }
  if (request.opcode != kRead || sent.len == request.len) return;
  if (sent.len != 0)
    fail(index, "a completion has the wrong length", fmt::format("completed with {}", sent.len));
  note(index, "a READ's completion has no length", "completed with a byte_len of 0", true);
}

void Judge::check_send(std::size_t index) {
  const Request& request = requests_[index];
  const auto& sent = sent_[index];
  if (!sent) {
    if (request.signalled) fail(index, kLost, "did not complete");
    if (index > stop_ && !turn_.iwarp && !is_loose(index))
      fail(index, "an unsignalled request is not flushed", "gave no completion", false);
    return;
  }
  const auto opcode = sent->value & KRP_WC_OPCODE;
  if (sent->code != 0 && opcode != 0 && opcode != request.opcode && request.opcode < kInvalidate)
    note(index, "an error completion has a misleading opcode",
         fmt::format("failed with opcode {}, which only wr_id can correct", opcode), true);
  const bool marker = turn_.chain.drains && index + 1 == requests_.size();
  if (index > stop_ || marker) {
    if (sent->code != KRP_WC_FLUSHED && (marker || !turn_.iwarp))
      fail(index, "a request in the error state is not flushed",
           "completed with " + status_name(sent->code), false);
  } else if (index < stop_ && sent->code == 0) {
    check_success(index);
  } else if (index < stop_ && !turn_.chain.unordered &&
             !(is_loose(index) && (turn_.iwarp || sent->code == KRP_WC_FLUSHED))) {
    fail(index, kValidFails, "completed with " + status_name(sent->code));
  }
}

void Judge::check_receive(std::size_t nth) const {
  const std::size_t index = receivers_[nth];
  const auto& got = received_[nth];
  const bool shared = (turn_.program.setup(true).flags & KRP_SETUP_SRQ) != 0;
  const bool due = index < stop_ && !is_loose(index);
  if (!got) {
    if (due) fail(index, kLost, "was not received");
    if (!shared)
      fail(SIZE_MAX, "a receive is not flushed",
           fmt::format("receive {} of {} did not complete in the error state", nth + 1,
                       received_.size()));
  } else if (got->code != 0) {
    if (due) {
      // On iWARP this is the only sign that the target refused a WRITE before it.
      const bool after_write = index > 0 && requests_[index].to.empty() && turn_.iwarp;
      fail(after_write ? index - 1 : index, kValidFails,
           "ended in a receive with " + status_name(got->code));
    }
    if (index >= requests_.size() && got->code != KRP_WC_FLUSHED && stop_ == requests_.size())
      fail(SIZE_MAX, "a request in the error state is not flushed",
           "a receive completed with " + status_name(got->code));
  } else if (index >= requests_.size() || (index > stop_ && !is_loose(index))) {
    fail(index, "a request in the error state is not flushed", "had a receive succeed", false);
  } else if (got->len != requests_[index].len &&
             !(turn_.iwarp && requests_[index].opcode == kWrite)) {
    // On iWARP a WRITE's immediate data is a message of its own, with a length of its own.
    fail(index, "a completion has the wrong length", fmt::format("was received as {}", got->len));
  } else if (got->value != requests_[index].receive_value && !requests_[index].tolerated) {
    fail(index, "a receive has the wrong opcode, flags, immediate data or invalidated key",
         fmt::format("was received with {:#x} in place of {:#x}", got->value,
                     requests_[index].receive_value));
  }
}

void Judge::expect_bytes(Shadow& shadow, std::size_t index) const {
  const Request& request = requests_[index];
  const bool atomic = request.opcode == kAdd || request.opcode == kSwap;
  if (index > stop_ && !is_loose(index)) return;
  // Nothing orders the target's last look at its memory behind a request that was cut off.
  if (index >= stop_ || is_loose(index) || request.racy || shadow.is_open(request.from)) {
    shadow.leave_open(request.to);
    if (atomic && request.fate <= Fate::sender) shadow.leave_open(request.from);
    return;
  }
  Bytes bytes = request.inlined ? shadow.original(request.from) : shadow.read(request.from);
  if (bytes.size() != request.len || bytes.empty()) return shadow.leave_open(request.to);
  shadow.write(request.to, bytes);
  if (!atomic) return;

  std::uint64_t value = 0;
  std::uint64_t compare = 0;
  std::memcpy(&value, bytes.data(), sizeof(value));
  std::memcpy(&compare, shadow.original(request.from).data(), sizeof(compare));
  if (request.opcode == kAdd)
    value += request.operand;
  else if (value == (compare ^ request.miss))
    value = request.operand;
  std::memcpy(bytes.data(), &value, sizeof(value));
  shadow.write(request.from, bytes);
}

void Judge::blame(const Difference& wrong) const {
  const bool target = wrong.position >= KRP_PROBE_MEMORY_MAX;
  std::size_t nearest = stop_ < requests_.size() ? stop_ : 0;
  long long distance = KRP_PROBE_MEMORY_MAX;
  std::optional<std::uint32_t> offset;
  for (std::size_t i = 0; i < requests_.size() && i <= stop_; i++) {
    const Request& request = requests_[i];
    const bool atomic = request.opcode == kAdd || request.opcode == kSwap;
    const Extents& written = atomic && target ? request.from : request.to;
    if (const auto inside = offset_in(written, wrong.position)) {
      nearest = i;
      offset = inside;
    }
    for (const Extent& extent : written) {
      const long long past = std::int64_t{wrong.position} - extent.position - extent.len + 1;
      const long long away = past > 0 ? past : past + extent.len - 1;
      if (offset || stop_ < requests_.size() || std::abs(away) >= std::abs(distance)) continue;
      distance = away;
      nearest = i;
    }
  }
  const std::string count = fmt::format("{} wrong byte{}", wrong.count, wrong.count > 1 ? "s" : "");
  const char* end = target ? "target" : "initiator";
  if (!offset && stop_ < requests_.size()) {
    fail(stop_, "memory changes although a request is refused",
         fmt::format("{} was refused, but left {} at the {}", requests_[stop_].why, count, end),
         false);
  }
  std::string first = "is outside every destination";
  if (offset) {
    first = fmt::format("is byte {}, which {}", *offset,
                        wrong.untouched ? "was not written"
                        : wrong.source  ? "came from elsewhere in memory"
                                        : "is garbled");
    const auto from =
        wrong.source ? offset_in(requests_[nearest].from, *wrong.source) : std::nullopt;
    if (from) first = fmt::format("is byte {}, which holds the source's byte {}", *offset, *from);
  } else if (distance != KRP_PROBE_MEMORY_MAX) {
    first = fmt::format("is {} {} its destination", std::abs(distance),
                        distance > 0 ? "past" : "before");
  }
  fail(nearest, "data is wrong", fmt::format("left {} at the {}; the first {}", count, end, first));
}

void Judge::check_memory() const {
  Shadow shadow(turn_.seed);
  for (std::size_t i = 0; i < requests_.size(); i++) expect_bytes(shadow, i);
  std::vector<krp_observation> changes;
  for (const krp_observation& one : turn_.seen) {
    if (one.kind != KRP_SEEN_COPY && one.kind != KRP_SEEN_BYTES) continue;
    if (std::uint64_t{one.at} + one.len > turn_.program.setup(one.target != 0).memory)
      fail(SIZE_MAX, "the target's report is damaged", "it names bytes outside its memory");
    changes.push_back(one);
  }
  if (const auto wrong = shadow.compare(changes)) blame(*wrong);
}

TurnResult Judge::run() {
  const std::size_t count = requests_.size();
  std::vector<std::size_t> senders;
  if (turn_.chain.drains) receivers_.assign(turn_.idle_receives, count);
  for (std::size_t i = 0; i < count; i++) {
    senders.push_back(i);
    if (requests_[i].has_receive) receivers_.push_back(i);
  }
  if (turn_.chain.drains) receivers_.push_back(count);
  sent_ = collect(KRP_SEEN_SENT, senders);
  received_ = collect(KRP_SEEN_RECEIVED, receivers_);
  receive_of_.resize(count + 1);
  for (std::size_t i = 0; i < receivers_.size(); i++) receive_of_[receivers_[i]] = received_[i];

  move_early_error();
  check_refusal();
  if (stop_ < count) check_status();
  for (std::size_t i = 0; i < count; i++) check_send(i);
  for (std::size_t i = 0; i < receivers_.size(); i++) check_receive(i);
  check_memory();

  bool broken = turn_.chain.drains || stop_ < count;
  for (std::size_t i = 0; i < count; i++) broken |= turn_.chain.unordered && failed(i);
  for (const krp_observation& one : turn_.seen) {
    if (one.kind == KRP_SEEN_EVENT && !broken)
      fail(0, "a healthy queue pair raises an error event",
           fmt::format("came with the event '{}'", krp_event_name(one.code)));
  }
  return {lesser_, broken || turn_.chain.unordered};
}

}  // namespace

TurnResult judge_turn(const Turn& turn) {
  try {
    return Judge(turn).run();
  } catch (const Breach& breach) {
    return {breach, true};
  }
}

}  // namespace krping::check
