// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Judges one batch: its completions, their order and statuses, and the bytes that it changed.
#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstring>

#include "check/verbs.hpp"

namespace krping::check {
namespace {

constexpr const char* kNotFlushed = "a request in the error state is not flushed";

using Completions = std::vector<std::optional<krp_observation>>;

bool is_error(const krp_observation& wc) { return wc.code != IBV_WC_SUCCESS; }
bool is_flush(const krp_observation& wc) { return wc.code == IBV_WC_WR_FLUSH_ERR; }
bool has_fence(const WorkRequest& request) { return (request.traits & bit(Trait::fenced)) != 0; }

std::string status_name(unsigned int status) {
  return fmt::format("{} ({})", krp_wc_info(status)->name, status);
}

// Whether `status` is a right one for this refusal. Devices differ in which local error they give.
bool status_fits(Expected expected, unsigned int status, bool iwarp) {
  const auto among = [status](std::initializer_list<unsigned> all) {
    return contains(all, status);
  };
  switch (expected) {
    case Expected::sender:
    case Expected::key_operation:
      return among({IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_PROT_ERR,
                    IBV_WC_MW_BIND_ERR, IBV_WC_LOC_ACCESS_ERR});
    case Expected::responder:
      return iwarp || status == IBV_WC_REM_ACCESS_ERR;
    case Expected::misaligned:
      return iwarp || status == IBV_WC_REM_INV_REQ_ERR;
    case Expected::receiver:
      return iwarp || among({IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR});
    case Expected::too_long:
      return iwarp || among({IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR});
    default:
      return true;
  }
}

// A responder may acknowledge such a SEND before it looks at the key, so only its receive tells.
bool invalidates_remotely(const WorkRequest& request) {
  return request.opcode == kSend && (request.receive_value & KRP_WC_INV) != 0;
}

// A check that fails throws its Violation, which ends the batch. Notes are kept in `minor_`.
class Judge {
 public:
  explicit Judge(const Batch& batch) : batch_(batch), requests_(batch.chain.requests) {}

  BatchResult run() {
    const std::size_t count = requests_.size();
    std::vector<std::size_t> senders;
    if (batch_.chain.drains) receivers_.assign(batch_.idle_receives, count);
    for (std::size_t i = 0; i < count; i++) {
      senders.push_back(i);
      if (requests_[i].has_receive) receivers_.push_back(i);
    }
    if (batch_.chain.drains) receivers_.push_back(count);
    sent_ = collect(KRP_SEEN_SENT, senders);
    received_ = collect(KRP_SEEN_RECEIVED, receivers_);
    receive_of_.resize(count + 1);
    for (std::size_t i = 0; i < receivers_.size(); i++) receive_of_[receivers_[i]] = received_[i];

    move_early_error();
    check_refusal();
    if (refused_ < count) check_status();
    for (std::size_t i = 0; i < count; i++) check_send(i);
    for (std::size_t i = 0; i < receivers_.size(); i++) check_receive(i);
    check_memory();

    bool broken = batch_.chain.drains || refused_ < count;
    for (std::size_t i = 0; i < count; i++) broken |= batch_.chain.unordered && failed(i);
    for (const krp_observation& one : batch_.seen) {
      if (one.kind == KRP_SEEN_EVENT && !broken)
        fail(0, "a healthy queue pair raises an error event",
             fmt::format("came with the event '{}'", krp_event_name(one.code)));
    }
    return {minor_, broken || batch_.chain.unordered};
  }

 private:
  [[noreturn]] void fail(std::size_t index, const std::string& rule, const std::string& what,
                         bool by_traits = true) const {
    throw violation(index, rule, what, by_traits);
  }

  Violation violation(std::size_t index, const std::string& rule, const std::string& what,
                      bool by_traits) const {
    if (index >= requests_.size()) return {Verdict::fail, rule, what, batch_.last_step, 0};
    const WorkRequest& request = requests_[index];
    const std::string place =
        requests_.size() > 2 ? fmt::format(" (request {} of {})", index + 1, requests_.size()) : "";
    return {Verdict::fail, rule, fmt::format("the {}{} {}", request.words, place, what),
            request.step, by_traits ? request.traits : 0};
  }

  void note(std::size_t index, const std::string& rule, const std::string& what,
            bool is_common = false) {
    if (minor_ && (is_common || !minor_->is_common)) return;
    minor_ = violation(index, rule, what, false);
    minor_->verdict = Verdict::note;
    minor_->is_common = is_common;
  }

  [[noreturn]] void blame_fence(std::size_t index, const std::string& what) const {
    Violation ignored = violation(index, "a request does not wait for the READ ahead of it",
                                  "has a fence, and " + what, false);
    ignored.traits = bit(Trait::fenced);
    throw Violation(ignored);
  }

  // Request `early` completed before `late`, which was posted first. Was a fence between them?
  void check_fence(std::size_t late, std::size_t early) const {
    for (std::size_t i = late + 1; i <= early && fetches(requests_[late]); i++)
      if (has_fence(requests_[i])) blame_fence(i, "completed first");
  }

  // An adapter that completes requests in order shows an ignored fence only in the data. Byte
  // `offset` of the destination of request `index` is wrong: it is a copy of position `source`.
  void check_fenced_data(std::size_t index, std::uint32_t offset, std::uint32_t source) const {
    const WorkRequest& wrong = requests_[index];
    if (!fetches(wrong)) {
      if (has_fence(wrong) && offset_in(wrong.from, source) == offset)
        blame_fence(index, "sent bytes that the READ was to replace");
      return;
    }
    for (std::size_t i = index + 1; i < requests_.size(); i++) {
      const WorkRequest& later = requests_[i];
      const auto sent = offset_in(later.from, source);
      if (has_fence(later) && sent &&
          position_in(later.to, *sent) == position_in(wrong.from, offset))
        blame_fence(i, "replaced bytes that the READ was to fetch");
    }
  }

  // One queue's completions by request. They must come once each, and in order.
  Completions collect(krp_seen kind, const std::vector<std::size_t>& owners) const {
    const std::string queue = kind == KRP_SEEN_SENT ? "send queue" : "receive queue";
    Completions all(owners.size());
    std::optional<std::size_t> latest;
    for (const krp_observation& one : batch_.seen) {
      if (one.kind != kind) continue;
      for (std::size_t at = one.at; at < std::size_t{one.at} + one.count; at++) {
        if (at >= all.size() || all[at])
          fail(at < all.size() ? owners[at] : SIZE_MAX, "a request completes twice",
               "completed a second time on the " + queue, false);
        if (latest && at < *latest) {
          const std::size_t other = owners[*latest];
          if (kind == KRP_SEEN_SENT) check_fence(at, other);
          fail(owners[at],
               fmt::format("{} completions come out of order", is_error(one) ? "flushed" : queue),
               fmt::format("completed after a {} that was posted behind it",
                           name_of(kind == KRP_SEEN_SENT ? requests_[other].opcode : kReceive)),
               false);
        }
        if ((one.value & KRP_WC_OTHER_QP) != 0)
          fail(owners[at], "a completion names the wrong queue pair", "came with another qp",
               false);
        all[at] = one;
        latest = at;
      }
    }
    return all;
  }

  bool failed(std::size_t index) const {
    const auto& sent = sent_[index];
    if (sent && is_error(*sent)) return true;
    // iWARP completes a SEND or WRITE once it has left, so only a later receive or READ shows
    // whether the target accepted it.
    const WorkRequest& request = requests_[index];
    const bool outbound = request.opcode == kWrite || request.opcode == kSend;
    if (!(batch_.iwarp && outbound) && !invalidates_remotely(request)) return false;
    for (std::size_t i = index; i < requests_.size(); i++) {
      if (const auto& receive = receive_of_[i]) return is_error(*receive);
      if (const auto& read = sent_[i]; read && !is_error(*read) && fetches(requests_[i]))
        return false;
    }
    return true;
  }

  // An unsignalled request has succeeded if a later one has.
  bool succeeded(std::size_t index) const {
    if (failed(index)) return false;
    for (std::size_t i = index; i < requests_.size(); i++)
      if (const auto& sent = sent_[i]) return !is_error(*sent);
    return false;
  }

  // Whether a valid request may be lost because the connection breaks while it is in flight.
  bool may_be_lost(std::size_t index) const {
    if (batch_.chain.drains || batch_.chain.unordered) return true;
    if (refused_ == requests_.size()) return false;
    const WorkRequest& refused = requests_[refused_];
    if (index > refused_) return fetches(refused) && refused.expected <= Expected::sender;
    return batch_.iwarp || fetches(requests_[index]) || refused.expected <= Expected::key_operation;
  }

  // A driver may give an error to the oldest request that has no completion yet, and flush the rest
  // with the one that failed. This puts the error where it belongs, so that all else is still
  // judged.
  void move_early_error() {
    const auto has_failed = [](const auto& sent) { return sent && is_error(*sent); };
    const std::size_t first = std::ranges::find_if(sent_, has_failed) - sent_.begin();
    std::size_t wrong = first;
    while (wrong < requests_.size() && requests_[wrong].expected == Expected::success &&
           !requests_[wrong].signalled)
      wrong++;
    if (wrong == first || wrong == requests_.size() ||
        requests_[wrong].expected == Expected::success)
      return;
    const auto error = sent_[first];
    auto& flush = sent_[wrong];
    if (!error || is_flush(*error) || !flush || !is_flush(*flush)) return;
    note(first, "an error is given to an earlier, unsignalled request",
         "completed with the status of a later one");
    flush->code = error->code;
    for (std::size_t i = first; i < wrong; i++) sent_[i].reset();
  }

  // Sets `refused_` to the request that ends the connection, and checks that it was refused.
  void check_refusal() {
    for (refused_ = 0; refused_ < requests_.size(); refused_++) {
      const WorkRequest& request = requests_[refused_];
      if (request.expected == Expected::success ||
          (request.expected == Expected::maybe && !failed(refused_)))
        continue;
      const auto& receive = receive_of_[refused_];
      const bool accepted = succeeded(refused_) || (receive && !is_error(*receive));
      if (!accepted || request.expected == Expected::maybe) return;
      const std::string rule = fmt::format("a request {} is accepted", request.why);
      if (!request.tolerated) fail(refused_, rule, "had to be refused, and succeeded", false);
      note(refused_, rule, "had to be refused, and succeeded");
    }
  }

  void check_status() {
    const WorkRequest& request = requests_[refused_];
    const auto& sent = sent_[refused_];
    const bool local = request.expected <= Expected::key_operation;
    if (!local && invalidates_remotely(request)) return;
    if (!sent && request.expected != Expected::maybe && (local || !batch_.iwarp))
      fail(refused_, "a failed request has no completion", "was refused without a completion",
           false);
    if (!sent || request.lax || batch_.chain.drains || batch_.chain.unordered) return;
    const std::string got =
        fmt::format("{} completed with {}", request.why, status_name(sent->code));
    if (request.expected == Expected::key_operation && sent->code == IBV_WC_GENERAL_ERR) {
      note(refused_, "a failed key operation is only a general error", got);
    } else if (!status_fits(request.expected, sent->code, batch_.iwarp)) {
      const std::string rule =
          fmt::format("a {} error is reported as {}", local ? "local" : "remote",
                      krp_wc_info(sent->code)->name);
      minor_ = violation(refused_, rule, got, false);
    }
    const auto& receive = receive_of_[refused_];
    if (request.expected == Expected::too_long && receive && is_flush(*receive)) {
      const char* rule = "a receive that is too short is only flushed";
      if (batch_.iwarp) return note(refused_, rule, "left no length error at its receive");
      minor_ = violation(refused_, rule, "left no length error at its receive", false);
    }
  }

  // The kernel's opcodes for REG_MR have moved between releases, and no consumer reads them.
  void check_success(std::size_t index) {
    const WorkRequest& request = requests_[index];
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

  void check_send(std::size_t index) {
    const WorkRequest& request = requests_[index];
    const auto& sent = sent_[index];
    if (!sent) {
      if (request.signalled) fail(index, kLost, "did not complete");
      if (index > refused_ && !batch_.iwarp && !may_be_lost(index))
        fail(index, "an unsignalled request is not flushed", "gave no completion", false);
      return;
    }
    const auto opcode = sent->value & KRP_WC_OPCODE;
    if (is_error(*sent) && opcode != 0 && opcode != request.opcode && request.opcode < kInvalidate)
      note(index, "an error completion has a misleading opcode",
           fmt::format("failed with opcode {}, which only wr_id can correct", opcode), true);
    const bool marker = batch_.chain.drains && index + 1 == requests_.size();
    if (index > refused_ || marker) {
      if (!is_flush(*sent) && (marker || !batch_.iwarp))
        fail(index, kNotFlushed, "completed with " + status_name(sent->code), false);
    } else if (index < refused_ && !is_error(*sent)) {
      check_success(index);
    } else if (index < refused_ && !batch_.chain.unordered &&
               !(may_be_lost(index) && (batch_.iwarp || is_flush(*sent)))) {
      fail(index, kValidFails, "completed with " + status_name(sent->code));
    }
  }

  void check_receive(std::size_t nth) const {
    const std::size_t index = receivers_[nth];
    const auto& got = received_[nth];
    const bool shared = (batch_.program.setup(true).flags & KRP_SETUP_SRQ) != 0;
    const bool due = index < refused_ && !may_be_lost(index);
    if (!got) {
      if (due) fail(index, kLost, "was not received");
      if (!shared)
        fail(SIZE_MAX, "a receive is not flushed",
             fmt::format("receive {} of {} did not complete in the error state", nth + 1,
                         received_.size()));
    } else if (is_error(*got)) {
      if (due) {
        // On iWARP this is the only sign that the target refused a WRITE before it.
        const bool after_write = index > 0 && requests_[index].to.empty() && batch_.iwarp;
        fail(after_write ? index - 1 : index, kValidFails,
             "ended in a receive with " + status_name(got->code));
      }
      if (index >= requests_.size() && !is_flush(*got) && refused_ == requests_.size())
        fail(SIZE_MAX, kNotFlushed, "a receive completed with " + status_name(got->code));
    } else if (index >= requests_.size() || (index > refused_ && !may_be_lost(index))) {
      fail(index, kNotFlushed, "had a receive succeed", false);
    } else if (got->len != requests_[index].len &&
               !(batch_.iwarp && requests_[index].opcode == kWrite)) {
      // On iWARP a WRITE's immediate data is a message of its own, with a length of its own.
      fail(index, "a completion has the wrong length", fmt::format("was received as {}", got->len));
    } else if (got->value != requests_[index].receive_value && !requests_[index].tolerated) {
      fail(index, "a receive has the wrong opcode, flags, immediate data or invalidated key",
           fmt::format("was received with {:#x} in place of {:#x}", got->value,
                       requests_[index].receive_value));
    }
  }

  void expect_bytes(Shadow& shadow, std::size_t index) const {
    const WorkRequest& request = requests_[index];
    if (index > refused_ && !may_be_lost(index)) return;
    // A request that was cut off may still be writing when the target compares its memory.
    if (index >= refused_ || may_be_lost(index) || request.racy || shadow.is_open(request.from)) {
      shadow.leave_open(request.to);
      if (is_atomic(request) && request.expected <= Expected::sender)
        shadow.leave_open(request.from);
      return;
    }
    Bytes bytes = request.inlined ? shadow.original(request.from) : shadow.read(request.from);
    if (bytes.size() != request.len || bytes.empty()) return shadow.leave_open(request.to);
    shadow.write(request.to, bytes);
    if (!is_atomic(request)) return;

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

  void check_memory() const {
    Shadow shadow(batch_.seed);
    for (std::size_t i = 0; i < requests_.size(); i++) expect_bytes(shadow, i);
    std::vector<krp_observation> changes;
    for (const krp_observation& one : batch_.seen) {
      if (one.kind != KRP_SEEN_COPY && one.kind != KRP_SEEN_BYTES) continue;
      if (std::uint64_t{one.at} + one.len > batch_.program.setup(one.target != 0).memory)
        fail(SIZE_MAX, "the target's report is damaged", "it names bytes outside its memory");
      changes.push_back(one);
    }
    if (const auto wrong = shadow.compare(changes)) blame(*wrong);
  }

  // Fails the request whose destination holds the first wrong byte, or else is nearest to it.
  [[noreturn]] void blame(const Difference& wrong) const {
    const bool target = wrong.position >= KRP_PROBE_MEMORY_MAX;
    std::size_t nearest = refused_ < requests_.size() ? refused_ : 0;
    long long distance = KRP_PROBE_MEMORY_MAX;
    std::optional<std::uint32_t> offset;
    for (std::size_t i = 0; i < requests_.size() && i <= refused_; i++) {
      const WorkRequest& request = requests_[i];
      const Extents& written = is_atomic(request) && target ? request.from : request.to;
      if (const auto inside = offset_in(written, wrong.position)) {
        nearest = i;
        offset = inside;
      }
      for (const Extent& extent : written) {
        const long long past = std::int64_t{wrong.position} - extent.position - extent.len + 1;
        const long long away = past > 0 ? past : past + extent.len - 1;
        if (offset || refused_ < requests_.size() || std::abs(away) >= std::abs(distance)) continue;
        distance = away;
        nearest = i;
      }
    }
    if (offset && wrong.source) check_fenced_data(nearest, *offset, *wrong.source);
    const std::string count = count_of(wrong.count, "wrong byte");
    const char* end = target ? "target" : "initiator";
    if (!offset && refused_ < requests_.size()) {
      fail(
          refused_, "memory changes although a request is refused",
          fmt::format("{} was refused, but left {} at the {}", requests_[refused_].why, count, end),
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
    fail(nearest, kWrongData, fmt::format("left {} at the {}; the first {}", count, end, first));
  }

  const Batch& batch_;
  const std::vector<WorkRequest>& requests_;
  std::vector<std::size_t> receivers_;  // the request of each receive, or past the last
  Completions sent_, received_;
  std::vector<std::optional<krp_observation>> receive_of_;  // by request
  std::size_t refused_ = 0;         // the request that is refused, or past the last
  std::optional<Violation> minor_;  // reported only if no check throws
};

}  // namespace

BatchResult judge_batch(const Batch& batch) {
  try {
    return Judge(batch).run();
  } catch (const Violation& violation) {
    return {violation, true};
  }
}

}  // namespace krping::check
