// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Works out what verbs require of each request: success or refusal, and which bytes it moves.
#include "check/verbs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace krping::check {
namespace {

constexpr std::uint64_t k2G = std::uint64_t{1} << 31;

Opcode opcode_of(const krp_probe_step& step) {
  constexpr std::array kByVerb{kWrite, kRead, kSend, kAdd, kSwap};
  return kByVerb.at(step.verb - KRP_DO_WRITE);
}

// Keeps the first reason for a refusal, except that a certain one replaces a `maybe`.
void refuse(WorkRequest& request, Expected by, const std::string& why) {
  if (request.expected > Expected::maybe) return;
  request.expected = by;
  request.why = why;
}

// The READs and atomics since the last fence.
std::vector<WorkRequest*> open_fetches(Chain& chain) {
  std::vector<WorkRequest*> found;
  for (WorkRequest& request : chain.requests) {
    if (request.fenced) found.clear();
    if (fetches(request)) found.push_back(&request);
  }
  return found;
}

void mark_races(Chain& chain, WorkRequest& request) {
  if (request.fenced || request.opcode == kRead) return;
  for (WorkRequest* earlier : open_fetches(chain)) {
    if (!fetches(request) && !request.inlined && overlap(earlier->to, request.from))
      request.racy = true;
    if (earlier->opcode == kRead &&
        overlap(earlier->from, fetches(request) ? request.from : request.to))
      earlier->racy = true;
  }
}

}  // namespace

const char* name_of(Opcode opcode) {
  constexpr std::array kNames{"SEND",          "WRITE", "READ",      "compare and swap",
                              "fetch and add", "bind",  "LOCAL_INV", "REG_MR"};
  if (opcode == kReceiveImmediate) return "receive of a WRITE's immediate data";
  return opcode < kNames.size() ? kNames.at(opcode) : "receive";
}

Traits address_traits(std::uint64_t first, std::uint64_t len) {
  const std::uint64_t last = first + len - 1;
  return bit(Trait::negative, first / k2G == 1) | bit(Trait::bit_31, ((first | last) & k2G) != 0) |
         bit(Trait::carry, first >> 32 != last >> 32) | bit(Trait::above_4g, last >= 2 * k2G) |
         bit(Trait::bit_63, last >> 63 != 0) | bit(Trait::crossing, first / k2G != last / k2G);
}

Traits length_traits(std::uint64_t len) {
  return bit(Trait::empty, len == 0) | bit(Trait::packets, len > 1024) |
         bit(Trait::large, len >= 65536) | bit(Trait::odd_length, len % 4 != 0);
}

Traits Verbs::traits_of(const krp_probe_layout& layout, bool target) const {
  const Traits high = bit(Trait::high, program_.setup(target).place >= KRP_PROBE_HIGH);
  if (krp_layout_is_raw(&layout))
    return high | bit(layout.flags == KRP_LAYOUT_DMA ? Trait::dma_key : Trait::global_key);
  const std::uint64_t first = krp_layout_iova(&layout);
  const bool apart = layout.hole != 0 || (layout.flags & KRP_LAYOUT_BACK) != 0;
  return high | bit(Trait::sg_offset, layout.skip != 0) |
         bit(Trait::gap,
             apart && (layout.seg % layout.page != 0 || layout.hole % layout.page != 0)) |
         bit(Trait::large_pages, layout.page != limits_.at(target).page()) |
         bit(Trait::odd_entries, layout.seg != layout.page) |
         bit(Trait::chosen_address, (layout.flags & KRP_LAYOUT_IOVA) != 0) |
         bit(Trait::zero_address, first < layout.page) | address_traits(first, layout.len) |
         bit(Trait::first_offset, first % layout.page != 0) | bit(Trait::scattered, apart) |
         bit(Trait::many_pages, layout.len / layout.page > 16);
}

WorkRequest Verbs::begin(const Chain& chain, std::size_t step, Opcode opcode) {
  const u64* arg = program_.steps()[step].arg;
  const krp_probe_setup& setup = program_.setup(false);
  WorkRequest request{.step = step, .opcode = opcode, .words = name_of(opcode)};
  request.signalled = arg[KRP_ARG_QUIET] == 0 || (setup.flags & KRP_SETUP_SIGNAL_ALL) != 0;
  request.fenced = arg[KRP_ARG_FENCE] != 0;
  request.inlined = arg[KRP_ARG_INLINE] != 0;
  request.lax = arg[KRP_ARG_LAX] != 0;
  const bool behind_read = !chain.requests.empty() && fetches(chain.requests.back());
  request.traits =
      bit(Trait::write, opcode == kWrite) | bit(Trait::read, opcode == kRead) |
      bit(Trait::send, opcode == kSend) | bit(Trait::atomic, is_atomic(request)) |
      bit(Trait::reg, opcode == kRegister) | bit(Trait::inv, opcode == kInvalidate) |
      bit(Trait::quiet, !request.signalled) | bit(Trait::fenced, request.fenced) |
      bit(Trait::solicited, arg[KRP_ARG_SOLICIT] != 0) | bit(Trait::inlined, request.inlined) |
      bit(Trait::immediate, arg[KRP_ARG_IMM] != 0) |
      bit(Trait::behind_read, behind_read && opcode != kRead) |
      bit(Trait::chained, !chain.requests.empty()) | bit(Trait::deep, chain.requests.size() > 16) |
      bit(Trait::late, ++requests_ >= 256) | bit(Trait::polling, setup.poll != 0) |
      bit(Trait::srq, (program_.setup(true).flags & KRP_SETUP_SRQ) != 0);
  return request;
}

void Verbs::add_registration(Chain& chain, std::size_t index, std::uint32_t mapped) {
  const krp_probe_step& step = program_.steps()[index];
  const bool target = at_target(step.region);
  Region& region = regions_.at(step.region);
  const bool maps = krp_step_maps(&step);
  if (maps) {
    region.layout = step.layout;
    region.len = mapped;
    region.freed = false;
  }
  const bool was_valid = std::exchange(region.valid, true);
  region.access = step.arg[KRP_ARG_RIGHTS];
  region.registrations++;
  const std::uint32_t flags = region.layout.flags;
  const bool foreign = (flags & KRP_LAYOUT_FOREIGN) != 0;
  if (krp_layout_is_raw(&region.layout) || !limits_.at(target).can(KRP_CAN_KERNEL) ||
      (maps && foreign && (flags & KRP_LAYOUT_MISPOST) == 0))
    return;

  WorkRequest request = begin(chain, index, kRegister);
  request.words +=
      fmt::format(" of {} at {}", count_of(region.len, "byte"), address(step.region, 0));
  request.traits |= traits_of(region.layout, target) | bit(Trait::reused, region.registrations > 1);
  if (foreign) refuse(request, Expected::key_operation, "that registers another PD's region");
  if (was_valid) refuse(request, Expected::key_operation, "that registers a valid region again");
  request.wrong_here = foreign || was_valid;
  if ((region.access & KRP_RIGHT_ATOMIC) != 0 && limits_.at(target).can(KRP_CAN_ATOMIC))
    request.needs = Feature::atomic_access;
  chain.requests.push_back(request);
}

void Verbs::invalidate(WorkRequest& request, unsigned int index, std::uint64_t age, Expected by) {
  Region& region = regions_.at(index);
  const std::string verb = "that invalidates";
  if (region.freed) {
    refuse(request, by, verb + " a freed region");
  } else if ((region.layout.flags & KRP_LAYOUT_FOREIGN) != 0) {
    refuse(request, by, verb + " another PD's region");
  } else if (!region.valid) {
    refuse(request, Expected::maybe, verb + " an invalid region");
  } else if (age != 0) {
    // iWARP lets a device ignore the key byte here. Other adapters ignore it in LOCAL_INV too.
    request.tolerated = request.expected == Expected::success &&
                        (by == Expected::key_operation || limits_[0].can(KRP_CAN_IWARP));
    refuse(request, by, verb + " a key with the wrong key byte");
  } else if (by == Expected::receiver && (region.access & ~KRP_RIGHT_LOCAL_WRITE) == 0) {
    refuse(request, Expected::maybe, verb + " a region without remote rights");
  }
  region.valid = false;
}

std::string Verbs::address(unsigned int index, long long offset) const {
  const krp_probe_layout& layout = regions_.at(index).layout;
  const Limits& limits = limits_.at(at_target(index));
  if (!limits.can(KRP_CAN_KERNEL) && (layout.flags & KRP_LAYOUT_IOVA) == 0)
    return fmt::format("offset {}", offset);
  if (!krp_layout_is_raw(&layout)) return fmt::format("{:#x}", krp_layout_iova(&layout) + offset);
  const char* key = layout.flags == KRP_LAYOUT_DMA ? "the local DMA key" : "the global key";
  if (!limits.can(KRP_CAN_DMA)) return key;
  return fmt::format("{} (within {:#x} to {:#x})", key, limits[KRP_LIMIT_DMA_FIRST],
                     limits[KRP_LIMIT_DMA_LAST]);
}

// Local write guards both a READ's sink and a receive, so both get the same words for its lack.
std::string Verbs::why_wrong(const char* side, const Access& access) {
  if (access.lacks_local_write) return "that writes to a region without local write";
  return fmt::format("whose {} has {}", side, access.wrong);
}

Verbs::Access Verbs::check_access(WorkRequest& request, unsigned int index, krp_probe_range range,
                                  std::uint64_t age, std::uint32_t needed) {
  const Region& region = regions_.at(index);
  const krp_probe_layout& layout = region.layout;
  const bool target = at_target(index);
  const long long end = range.offset + range.len;
  // A DMA key has no page list.
  const bool past_first_page = !krp_layout_is_raw(&layout) && range.len != 0 &&
                               krp_layout_iova(&layout) % layout.page + end > layout.page;
  request.traits |= traits_of(layout, target) | bit(Trait::reused, region.registrations > 1) |
                    bit(Trait::partial, region.len < layout.len) |
                    bit(Trait::least_access, (~region.access & KRP_PROBE_USUAL_RIGHTS) != 0) |
                    bit(Trait::pages, past_first_page) |
                    bit(Trait::unaligned, (layout.at + layout.skip + range.offset) % 8 != 0);
  Access result;
  result.wrong = region.freed                               ? "a freed region's key"
                 : (layout.flags & KRP_LAYOUT_FOREIGN) != 0 ? "another PD's key"
                 : !region.valid                            ? "an invalidated key"
                 : age != 0                                 ? "the wrong key byte"
                                                            : nullptr;
  if (!result.wrong && (region.access & needed) != needed) {
    result.wrong = "a key that lacks the right";
    result.lacks_local_write = needed == KRP_RIGHT_LOCAL_WRITE;
  }
  result.key_is_good = result.wrong == nullptr;
  if (!result.key_is_good) return result;
  if (range.offset < 0) result.wrong = "a range that starts before its region";
  if (end > region.len) result.wrong = "a range that ends past its region";

  const long long stop = std::min<long long>(end, region.len);
  for (long long at = std::max(range.offset, 0LL); at < stop;) {
    const krp_probe_range entry = krp_layout_entry(&layout, KRP_PROBE_CHUNK_MAX, layout.skip + at);
    const auto len = static_cast<std::uint32_t>(std::min<long long>(entry.len, stop - at));
    const std::uint32_t position = krp_probe_position(target, entry.offset);
    Extents& allowed = result.allowed;
    if (!allowed.empty() && allowed.back().position + allowed.back().len == position)
      allowed.back().len += len;
    else
      allowed.push_back({position, len});
    at += len;
  }
  return result;
}

Verbs::Access Verbs::local_access(WorkRequest& request, const krp_probe_series& series,
                                  std::uint32_t nth) {
  const krp_probe_step& step = program_.steps()[request.step];
  Access all;
  all.key_is_good = false;
  for (std::uint32_t sge = 0; sge < series.sges; sge++) {
    const bool other = sge % 2 != 0 && krp_step_has(&step, KRP_ARG_AND);
    const unsigned int index = other ? step.arg[KRP_ARG_AND] : step.region;
    const krp_probe_range range = krp_series_sge(&series, nth, sge);
    const Access one = check_access(request, index, range, step.arg[KRP_ARG_LAGE],
                                    fetches(request) ? KRP_RIGHT_LOCAL_WRITE : 0);
    append(all.allowed, one.allowed);
    all.key_is_good |= one.key_is_good;
    if (one.wrong) {
      refuse(request, range.len == 0 || request.inlined ? Expected::maybe : Expected::sender,
             why_wrong("local side", one));
      request.racy |= request.inlined;
    }
    Region& region = regions_.at(index);
    if (request.opcode != kRead) continue;
    region.being_read_into = true;
    // On iWARP a READ's data arrives as a remote write.
    if (limits_[0].can(KRP_CAN_IWARP) &&
        ((region.access & KRP_RIGHT_REMOTE_WRITE) == 0 || region.layout.flags == KRP_LAYOUT_DMA))
      refuse(request, Expected::maybe, "into a region without remote write");
  }
  return all;
}

Verbs::Access Verbs::receive_access(WorkRequest& request, const krp_probe_series& series,
                                    std::uint32_t nth) {
  const krp_probe_step& step = program_.steps()[request.step];
  const std::uint64_t age = krp_step_has(&step, KRP_ARG_INV) ? 0 : step.arg[KRP_ARG_AGE];
  Access all;
  std::uint32_t left = request.len;
  for (std::uint32_t sge = 0; sge < series.sges; sge++) {
    krp_probe_range range = krp_series_sge(&series, nth, sge);
    // Only the part that is used gives the request its traits.
    if (WorkRequest unused;
        check_access(unused, step.remote, range, age, KRP_RIGHT_LOCAL_WRITE).wrong) {
      refuse(request, Expected::maybe, "whose receive is wrong where it is not used");
      request.wrong_receive = true;
    }
    range.len = std::min(range.len, left);
    left -= range.len;
    const Access used = check_access(request, step.remote, range, age, KRP_RIGHT_LOCAL_WRITE);
    append(all.allowed, used.allowed);
    if (used.wrong && range.len != 0)
      refuse(request, Expected::receiver, why_wrong("receive", used));
  }
  if (left != 0) refuse(request, Expected::too_long, "that is longer than its receive");
  request.traits |= bit(Trait::receive_sges, series.sges > 1);
  return all;
}

Verbs::Access Verbs::remote_access(WorkRequest& request, krp_probe_range range) {
  const krp_probe_step& step = program_.steps()[request.step];
  const krp_probe_layout& layout = regions_.at(step.remote).layout;
  const bool atomic = is_atomic(request);
  const std::uint32_t needed = atomic                    ? KRP_RIGHT_ATOMIC
                               : request.opcode == kRead ? KRP_RIGHT_REMOTE_READ
                                                         : KRP_RIGHT_REMOTE_WRITE;
  Access result = check_access(request, step.remote, range, step.arg[KRP_ARG_AGE], needed);
  if (layout.flags == KRP_LAYOUT_DMA) result = {{}, "the local DMA key", false};
  if (step.arg[KRP_ARG_FAR] != 0) result = {{}, "an address 4 GiB past its region", false};
  if (atomic && (krp_layout_iova(&layout) + range.offset) % 8 != 0) {
    request.lax |= result.wrong != nullptr;
    refuse(request, Expected::misaligned, "at an unaligned address");
  }
  if (result.wrong) {
    refuse(request, range.len == 0 ? Expected::maybe : Expected::responder,
           why_wrong("remote side", result));
  }
  return result;
}

void Verbs::add_transfer(Chain& chain, std::size_t index, std::uint32_t nth) {
  const krp_probe_step& step = program_.steps()[index];
  const std::uint32_t local_len = regions_.at(step.region).len;
  const std::uint32_t remote_len = regions_.at(step.remote).len;
  const krp_probe_series here = krp_step_series(&step, false, local_len, remote_len);
  const krp_probe_series there = krp_step_series(&step, true, local_len, remote_len);
  const krp_probe_range local = krp_series_request(&here, nth);
  const krp_probe_range remote = krp_series_request(&there, nth);

  WorkRequest request = begin(chain, index, opcode_of(step));
  request.len = local.len;
  if (krp_step_is_atomic(&step)) request.needs = Feature::atomics;
  if (step.arg[KRP_ARG_IMM] != 0 && limits_[0].can(KRP_CAN_IWARP))
    request.needs = Feature::immediate;
  request.operand = step.arg[KRP_ARG_VALUE];
  request.miss = step.arg[KRP_ARG_MISS];
  const std::array ends{address(step.region, local.offset), address(step.remote, remote.offset)};
  request.words += fmt::format(" of {} from {} to {}", count_of(local.len, "byte"),
                               ends.at(fetches(request)), ends.at(!fetches(request)));
  request.traits |= length_traits(local.len) | bit(Trait::sges, here.sges > 1) |
                    bit(Trait::many_sges, here.sges > 4);

  const Access ours = local_access(request, here, nth);
  request.wrong_here = request.expected != Expected::success;
  WorkRequest elsewhere = request;
  elsewhere.expected = Expected::success;
  const Access theirs = request.opcode == kSend ? receive_access(elsewhere, there, nth)
                                                : remote_access(elsewhere, remote);
  request.traits = elsewhere.traits;
  request.wrong_here |= elsewhere.expected == Expected::misaligned;
  request.wrong_receive = elsewhere.wrong_receive;
  if (elsewhere.expected != Expected::success) {
    // Either end may be the first to notice.
    request.lax = elsewhere.lax || request.expected == Expected::sender;
    refuse(request, elsewhere.expected, elsewhere.why);
  }
  const Access& source = fetches(request) ? theirs : ours;
  request.from = source.allowed;
  if (source.key_is_good || request.inlined)
    request.to = (fetches(request) ? ours : theirs).allowed;

  request.has_receive = krp_step_needs_receive(&step);
  request.receive_value = request.opcode == kWrite ? kReceiveImmediate : kReceive;
  if (step.arg[KRP_ARG_IMM] != 0)
    request.receive_value |= KRP_WC_IMM | std::uint64_t{krp_step_imm(index)} << 32;
  if (krp_step_has(&step, KRP_ARG_INV)) {
    const std::uint64_t region = step.arg[KRP_ARG_INV];
    const bool sends = request.opcode == kSend;
    request.traits |= bit(Trait::invalidating);
    request.receive_value |= KRP_WC_INV | (region % KRP_PROBE_REGIONS + 1) << 32;
    invalidate(request, region, sends ? step.arg[KRP_ARG_AGE] : 0,
               sends ? Expected::receiver : Expected::sender);
  }
  mark_races(chain, request);
  chain.requests.push_back(request);
}

void Verbs::add(Chain& chain, std::size_t index, std::uint32_t mapped) {
  const krp_probe_step& step = program_.steps()[index];
  Region& region = regions_.at(step.region);
  if (step.arg[KRP_ARG_FENCE] != 0)
    for (Region& each : regions_) each.being_read_into = false;

  if (krp_step_transfers(&step)) {
    for (std::uint32_t nth = 0; nth < step.arg[KRP_ARG_N]; nth++) add_transfer(chain, index, nth);
  } else if (step.verb >= KRP_DO_REG && step.verb <= KRP_DO_GLOBAL) {
    add_registration(chain, index, mapped);
  } else if (step.verb == KRP_DO_INV) {
    WorkRequest request = begin(chain, index, kInvalidate);
    chain.unordered |= region.being_read_into;
    invalidate(request, step.region, step.arg[KRP_ARG_AGE], Expected::key_operation);
    request.wrong_here = request.expected != Expected::success;
    chain.requests.push_back(request);
  } else if (step.verb == KRP_DO_FREE) {
    region.freed = true;
    region.valid = false;
    region.registrations = 0;
  } else if (step.verb == KRP_DO_DRAIN) {
    chain.drains = true;
    chain.requests.push_back(begin(chain, index, kWrite));
    chain.requests.back().words = "drain's marker";
    for (WorkRequest& request : chain.requests) request.traits |= bit(Trait::draining);
  }
}

void Verbs::end_batch(Chain& chain, std::size_t last_step) {
  for (Region& region : regions_) region.being_read_into = false;
  if (!program_.steps()[last_step].barrier) return;
  WorkRequest barrier{.step = last_step, .words = "SEND of 8 bytes that ends the batch", .len = 8};
  // If this SEND fails, the likely cause is the request before it, so it takes those traits.
  barrier.traits = chain.requests.empty() ? bit(Trait::send) : chain.requests.back().traits;
  barrier.has_receive = true;
  barrier.receive_value = kReceive;
  chain.requests.push_back(barrier);
}

}  // namespace krping::check
