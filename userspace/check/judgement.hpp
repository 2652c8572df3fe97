// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the model makes of a run.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace krping::check {

// From best to worst.
enum class Verdict { pass, note, skip, fail };

const char* name_of(Verdict verdict);
std::optional<Verdict> verdict_named(std::string_view name);

// What a request has about it that a fault may depend on. Of two that explain as much, the
// earlier is reported.
// clang-format off
#define KRPING_TRAITS(ROW) \
  ROW(high, "memory above 4 GiB") \
  ROW(dma_key, "the local DMA key") \
  ROW(global_key, "the global key") \
  ROW(sg_offset, "a non-zero sg_offset") \
  ROW(gap, "a list with gaps") \
  ROW(partial, "a partly mapped list") \
  ROW(large_pages, "pages other than 4 KiB") \
  ROW(odd_entries, "list entries other than one page") \
  ROW(zero_address, "a zero-based region") \
  ROW(bit_31, "an address with bit 31 set") \
  ROW(above_4g, "an address from 2^32 on") \
  ROW(bit_63, "an address from 2^63 on") \
  ROW(crossing, "a region across a multiple of 2^31") \
  ROW(chosen_address, "a region address of the consumer's choice") \
  ROW(inlined, "inline data") \
  ROW(immediate, "immediate data") \
  ROW(invalidating, "invalidation") \
  ROW(srq, "a shared receive queue") \
  ROW(polling, "another polling context") \
  ROW(draining, "a drain") \
  ROW(behind_read, "a request behind a READ") \
  ROW(fenced, "a fence") \
  ROW(solicited, "a solicited event") \
  ROW(quiet, "an unsignalled request") \
  ROW(empty, "no bytes") \
  ROW(sges, "several SGEs") \
  ROW(many_sges, "more than four SGEs") \
  ROW(receive_sges, "several receive SGEs") \
  ROW(reused, "a region registered again") \
  ROW(least_rights, "fewer than all rights") \
  ROW(first_offset, "a region that starts inside a page") \
  ROW(scattered, "scattered pages") \
  ROW(many_pages, "a region of more than 16 pages") \
  ROW(pages, "bytes beyond a region's first page") \
  ROW(large, "64 KiB or more") \
  ROW(packets, "more than 1 KiB") \
  ROW(odd_length, "a length that is no multiple of 4") \
  ROW(unaligned, "an unaligned address") \
  ROW(deep, "more than 16 requests at once") \
  ROW(chained, "a chain of requests") \
  ROW(late, "a connection's 256th request or later") \
  ROW(write, "WRITE") \
  ROW(read, "READ") \
  ROW(send, "SEND") \
  ROW(atomic, "an atomic") \
  ROW(reg, "REG_MR") \
  ROW(inv, "LOCAL_INV")

enum class Trait {
#define KRPING_TRAIT(name, words) name,
  KRPING_TRAITS(KRPING_TRAIT)
#undef KRPING_TRAIT
  count
};
// clang-format on

using Traits = std::uint64_t;

constexpr Traits bit(Trait trait, bool present = true) {
  return present ? Traits{1} << static_cast<unsigned>(trait) : 0;
}

std::string describe(Traits traits);

// The rule of a skip for a feature that a driver may refuse, whatever it advertises.
constexpr const char* kAtomics = "atomics";
inline std::string not_taken(const char* feature) {
  return std::string("the driver does not take ") + feature;
}

struct Judgement {
  Verdict verdict = Verdict::pass;
  std::string rule;    // that was broken, in words that hold nothing of this one case
  std::string detail;  // the request, and what it did
  std::size_t step = 0;
  Traits traits = 0;         // of that request, if they may be why; 0 if the rule is cause enough
  std::set<Traits> cleared;  // of the requests that worked
  bool slow = false;         // it waited in vain
  bool untried = false;      // a skip that the device could have run, as when memory was short
};

}  // namespace krping::check
