// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A failure anywhere counts against a consumer, unless these lists show that it cannot meet it.
#include "check/consumers.hpp"

#include <algorithm>

#include "check/survey.hpp"

namespace krping::check {
namespace {

struct Consumer {
  const char* name;
  const char* cases;  // of its own pools and verb sequences
  bool shares_receives;
};

constexpr std::array kConsumers{Consumer{"NVMe-oF", "storage/nvme", true},
                                Consumer{"NFS/RDMA", "storage/nfs", false}};

// No request of theirs has all the traits of one of these. Their SGE lists go under the DMA key.
constexpr std::array kUnusedTraits{bit(Trait::global_key),
                                   bit(Trait::sg_offset),
                                   bit(Trait::large_pages),
                                   bit(Trait::zero_address),
                                   bit(Trait::inlined),
                                   bit(Trait::immediate),
                                   bit(Trait::atomic),
                                   bit(Trait::fenced),
                                   bit(Trait::solicited),
                                   bit(Trait::empty),
                                   bit(Trait::sges) | bit(Trait::scattered)};

// For failures that no traits describe. These cases are about requests that a correct consumer
// never makes, about verbs that these two leave alone, or about an order that they do not rely on.
bool is_unused_case(const std::string& name) {
  return matches(
      {"protection",       "errors/status",       "keys/previous",    "keys/top-bit",
       "keys/freed",       "keys/register-twice", "dma/global",       "layout/page-size",
       "layout/sg-offset", "layout/partial-*",    "limits/*cq",       "limits/qp",
       "limits/srq",       "signal/all",          "transfer/inline",  "transfer/immediate*",
       "transfer/*-and-*", "transfer/empty*",     "transfer/no-sges", "order/*-behind-read",
       "explore"},
      name);
}

bool concerns(const Consumer& consumer, const Result& failure) {
  const Traits traits = failure.judgement.traits;
  if (failure.engine != KRP_ENGINE_KERNEL) return false;
  if (matches({consumer.cases}, failure.name)) return true;
  // A fence that is ignored harms the requests around it, which have no such trait.
  if (matches({"order/fence*"}, failure.name)) return false;
  if (!consumer.shares_receives && (traits & bit(Trait::srq)) != 0) return false;
  if (traits == 0) return !is_unused_case(failure.name);
  return std::ranges::none_of(kUnusedTraits,
                              [traits](Traits unused) { return (traits & unused) == unused; });
}

// The catalogue's names are the same for every device.
bool is_whole(const std::vector<Result>& results) {
  std::set<std::string> judged;
  for (const Result& result : results)
    if (!result.judgement.untried) judged.insert(result.name);
  return std::ranges::all_of(catalogue({}), [&](const Case& one) {
    return one.in_userspace || is_unused_case(one.name) || judged.contains(one.name);
  });
}

Answer answer_for(const Consumer& consumer, const std::vector<Result>& results) {
  // Its pools, its client's sequence and its server's. Devices may lack what its other cases use.
  std::size_t needed = 3;
  for (const Result& result : results) {
    const Verdict verdict = result.judgement.verdict;
    if (verdict == Verdict::fail && concerns(consumer, result))
      return {consumer.name, "no", result.name + " fails"};
    if (verdict < Verdict::skip && matches({consumer.cases}, result.name) &&
        !matches({"*/shared-receive-queue", "*/integrity-pool"}, result.name))
      needed--;
  }
  if (needed != 0 || !is_whole(results)) return {consumer.name, "unknown", "too little was tried"};
  return {consumer.name, "yes"};
}

}  // namespace

std::vector<Answer> storage(const std::vector<Result>& results) {
  return {answer_for(kConsumers[0], results), answer_for(kConsumers[1], results)};
}

}  // namespace krping::check
