// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Draws conclusions from the verdicts: their causes, how far the DMA keys reach, and whether the
// kernel's storage drivers will work.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "check/check.hpp"

namespace krping::check {
namespace {

using Failures = std::vector<const Result*>;

bool has(Traits traits, Traits part) { return (traits & part) == part; }

bool is_finding(const Result& result) {
  return result.judgement.verdict == Verdict::fail || result.judgement.verdict == Verdict::note;
}

#define KRPING_WORDS(name, words) words,
constexpr std::array kTraitWords{KRPING_TRAITS(KRPING_WORDS)};
static_assert(kTraitWords.size() <= 64);

std::string describe(Traits traits) {
  std::vector<std::string> words;
  for (std::size_t i = 0; i < kTraitWords.size(); i++)
    if ((traits >> i & 1) != 0) words.emplace_back(kTraitWords.at(i));
  return join(words, " and ");
}

constexpr auto kTraitCount = static_cast<unsigned>(Trait::count);

// The single traits, and then the pairs of traits, that no working request of this engine had. A
// driver has other code for each engine, so what works in one clears nothing in the other.
std::vector<Traits> suspects(const std::vector<Result>& results, krp_engine engine) {
  std::array<Traits, kTraitCount> cleared_with{};
  for (const Result& result : results) {
    if (result.engine != engine) continue;
    for (const Traits traits : result.judgement.cleared)
      for (Traits left = traits; left != 0; left &= left - 1)
        cleared_with.at(std::countr_zero(left)) |= traits;
  }

  std::vector<Traits> all;
  for (unsigned i = 0; i < kTraitCount; i++)
    if (cleared_with.at(i) == 0) all.push_back(Traits{1} << i);
  for (unsigned i = 0; i < kTraitCount; i++)
    for (unsigned k = i + 1; k < kTraitCount; k++)
      if (cleared_with.at(i) != 0 && cleared_with.at(k) != 0 && (cleared_with.at(i) >> k & 1) == 0)
        all.push_back(Traits{1} << i | Traits{1} << k);
  return all;
}

// For each failure that has one, the suspect that it shares with the most others.
std::map<const Result*, Traits> culprits(const std::vector<Result>& results) {
  std::map<const Result*, Traits> found;
  for (const krp_engine engine : {KRP_ENGINE_KERNEL, KRP_ENGINE_USER}) {
    Failures left;
    for (const Result& result : results)
      if (result.engine == engine && is_finding(result)) left.push_back(&result);
    const auto explained = [&](Traits suspect) {
      return std::ranges::count_if(
          left, [suspect](const Result* one) { return has(one->judgement.traits, suspect); });
    };
    for (const std::vector<Traits> all = suspects(results, engine); !all.empty();) {
      const Traits best = *std::ranges::max_element(all, {}, explained);
      if (explained(best) == 0) break;
      std::erase_if(left, [&](const Result* one) {
        return has(one->judgement.traits, best) && found.emplace(one, best).second;
      });
    }
  }
  return found;
}

// Moves the failures that `belongs` accepts into a finding.
template <typename Belongs>
Finding take(Failures& left, const Belongs& belongs) {
  const auto rest = std::stable_partition(left.begin(), left.end(), belongs);
  const Result& example = **std::ranges::min_element(left.begin(), rest, {}, [](const Result* one) {
    return std::popcount(one->judgement.traits);
  });
  const Judgement& judgement = example.judgement;
  Finding finding{
      .id = example.name,
      .severity = judgement.verdict == Verdict::fail ? Severity::error : Severity::warning,
      .message = judgement.rule,
      .reproduce = example.reproduce,
      .detail = judgement.detail};
  for (auto at = left.begin(); at != rest; ++at) finding.subjects.push_back((*at)->name);
  left.erase(left.begin(), rest);
  return finding;
}

std::string last_part(const std::string& name) { return name.substr(name.rfind('/') + 1); }

struct Tally {
  std::vector<std::string> failed;  // the last part of each name
  std::size_t passed = 0;
  std::size_t unclear = 0;  // failed for a cause that is not the key
};

// Of the cases of a DMA key whose names begin with `prefix`.
Tally tally(const std::vector<Result>& results, const std::string& prefix) {
  constexpr Traits kOfKeys = bit(Trait::high) | bit(Trait::dma_key) | bit(Trait::global_key);
  std::map<const Result*, Traits> culprit = culprits(results);
  // Without a culprit, the key is to blame unless a request without one breaks the same rule.
  const auto is_about_key = [&](const Result& result) {
    if (culprit[&result] != 0) return (culprit[&result] & kOfKeys) != 0;
    return std::ranges::none_of(results, [&](const Result& other) {
      return other.judgement.rule == result.judgement.rule && culprit[&other] == 0 &&
             !other.name.starts_with("dma/") && (other.judgement.traits & kOfKeys) == 0;
    });
  };
  Tally sum;
  for (const Result& result : results) {
    const Verdict verdict = result.judgement.verdict;
    if (!result.name.starts_with(prefix) || verdict == Verdict::skip) continue;
    if (verdict != Verdict::fail)
      sum.passed++;
    else if (is_about_key(result))
      sum.failed.push_back(last_part(result.name));
    else
      sum.unclear++;
  }
  return sum;
}

// Says something only if the address decides whether such a READ works.
std::optional<Answer> huge_page_reach(const std::vector<Result>& results) {
  std::set<std::string> works, fails;
  for (const Result& result : results)
    if (result.name.starts_with("memory/") && result.judgement.verdict != Verdict::skip)
      (result.judgement.verdict == Verdict::fail ? fails : works).insert(last_part(result.name));
  const auto also_works = [&](const std::string& where) { return works.contains(where); };
  if (works.empty() || fails.empty() || std::ranges::any_of(fails, also_works)) return std::nullopt;
  return Answer{"READ into huge pages",
                fmt::format("works at {}, and fails at {}", fmt::join(works, " and "),
                            fmt::join(fails, " and "))};
}

// What a cover letter names, after globs for its cases. A case belongs to the first row that
// matches.
constexpr auto kFeatures = std::to_array<std::pair<const char*, const char*>>({
    {"ladder", "The first steps, from a query to RDMA"},
    {"transfer/*-and-*", "Atomics"},
    {"transfer/inline", "Inline data"},
    {"transfer/immediate*", "Immediate data"},
    {"transfer/*sges*", "Several SGEs, or none"},
    {"transfer", "WRITE, READ and SEND, by size and alignment"},
    {"dma/local", "The local DMA key"},
    {"dma/global", "The global key"},
    {"address", "Regions at any address"},
    {"layout", "Page lists"},
    {"protection", "Rights, bounds and protection domains"},
    {"keys", "Invalidation and the reuse of keys"},
    {"order", "Ordering and fences"},
    {"signal", "Unsignalled and solicited requests"},
    {"*srq* */shared-receive-queue", "Shared receive queues"},
    {"limits", "The advertised limits"},
    {"errors", "Error statuses, flushes and drains"},
    {"storage", "The verbs of NVMe-oF and NFS/RDMA"},
    {"memory", "Large READs into huge pages"},
    {"query", "Queries"},
    {"events", "Asynchronous events"},
    {"cq", "Completion queues and their notifications"},
    {"qp", "Queue pair states and sizes"},
    {"refusals", "Refusal of bad requests and values"},
    {"retry", "Retries"},
    {"ud", "Datagrams and multicast"},
    {"churn", "Many objects made and destroyed"},
    {"cm", "Making, rejecting and leaving connections"},
});

// Any failed case counts against a consumer, unless the lists below show that it is not affected.
struct Consumer {
  const char* name;
  const char* cases;  // of its own pools and verb sequences
  bool shares_receives;
};

// Neither consumer posts a request that has all the traits of an entry. They use several SGEs only
// under the DMA key.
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

// For failures without traits. These cases make requests that a correct consumer never makes, use
// verbs that these two do not, or test an order that they do not rely on.
bool is_unused_case(const std::string& name) {
  // Most cases on verbs objects try what neither consumer does, so the others are named.
  if (matches({"query", "events", "cq", "qp", "refusals", "retry", "ud", "churn", "cm"}, name))
    return !matches({"cq/next", "cq/missed", "retry/rnr-forever", "cm/accept", "cm/disconnect*"},
                    name);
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
                              [traits](Traits unused) { return has(traits, unused); });
}

// Whether every case that matters to the consumers has a verdict.
bool is_whole(const std::vector<Result>& results) {
  std::set<std::string> judged;
  for (const Result& result : results)
    if (!result.judgement.untried) judged.insert(result.name);
  return std::ranges::all_of(all_cases(), [&](const Case& one) {
    return one.in_userspace || is_unused_case(one.name) || judged.contains(one.name);
  });
}

Answer answer_for(const Consumer& consumer, const std::vector<Result>& results) {
  // Its pools, its client, its server and its load must pass. The others use optional features.
  std::size_t needed = 4;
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

// A check of a few cases clears few traits, so another may explain the same failures as well.
bool has_rival(Traits culprit, const Finding& finding, const std::vector<Result>& results) {
  if (is_whole(results)) return false;
  // The traits of an address imply each other, and their order puts the narrowest first.
  constexpr Traits kOfAddress = 2 * bit(Trait::chosen_address) - bit(Trait::zero_address);
  Traits shared = ~((culprit & kOfAddress) != 0 ? culprit | kOfAddress : culprit);
  krp_engine engine{};
  for (const Result& result : results)
    if (contains(finding.subjects, result.name)) {
      shared &= result.judgement.traits;
      engine = result.engine;
    }
  return std::ranges::any_of(suspects(results, engine),
                             [shared](Traits suspect) { return has(shared, suspect); });
}

}  // namespace

Findings group(const std::vector<Result>& results) {
  Failures left;
  for (const Result& result : results)
    if (is_finding(result)) left.push_back(&result);

  std::map<const Result*, Traits> culprit = culprits(results);
  // An io run mixes many traits, so it joins a narrower case that breaks the same rule.
  for (const Result* run : left)
    for (const Result* other : left)
      if (run->name.ends_with("/io") && culprit[run] == 0 &&
          other->judgement.rule == run->judgement.rule)
        culprit[run] = culprit[other];
  Findings findings;
  while (!left.empty()) {
    const Judgement& first = left.front()->judgement;
    const Traits traits = culprit[left.front()];
    findings.push_back(take(left, [&](const Result* one) {
      return culprit[one] == traits && (traits != 0 || (one->judgement.rule == first.rule &&
                                                        one->judgement.verdict == first.verdict));
    }));
    if (traits != 0 && !has_rival(traits, findings.back(), results))
      findings.back().message += ", with " + describe(traits);
  }
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  return findings;
}

std::vector<Answer> reach(const std::vector<Result>& results, const Device& device) {
  std::vector<Answer> answers;
  for (const auto& [key, subject] :
       {std::pair{"local", "local DMA key"}, {"global", "global key"}}) {
    const std::string prefix = std::string("dma/") + key;
    const Tally low = tally(results, prefix + "/low/");
    const Tally high = tally(results, prefix + "/high/");
    const Tally across = tally(results, prefix + "/across/");
    std::string answer;
    if (!low.failed.empty())
      answer = "fails for " + join(low.failed, ", ");
    else if (!high.failed.empty() && low.passed != 0)
      answer = "reaches 0 to 4 GiB - 1 only; use fast_reg (fails above for " +
               join(high.failed, ", ") + ")";
    else if (!high.failed.empty())
      answer = "fails above 4 GiB for " + join(high.failed, ", ");
    else if (!across.failed.empty())
      answer = "fails for a request with SGEs on both sides of 4 GiB";
    else if (low.unclear + high.unclear + across.unclear != 0)
      answer = "cannot be judged, as its cases fail for another cause";
    else if (high.passed != 0)
      answer = low.passed != 0 ? "reaches below and above 4 GiB" : "reaches above 4 GiB";
    else if (low.passed != 0)
      answer = device.limits.can(KRP_CAN_DMA) ? "works where it was tried, not known above 4 GiB"
                                              : "works; a software device has no DMA addresses";
    if (!answer.empty()) answers.push_back({subject, answer});
  }
  if (const auto answer = huge_page_reach(results)) answers.push_back(*answer);
  return answers;
}

std::vector<Coverage> coverage(const std::vector<Result>& results) {
  std::vector<Coverage> all =
      transformed(kFeatures, [](const auto& one) { return Coverage{one.second}; });
  for (const Result& result : results) {
    const auto feature = std::ranges::find_if(
        kFeatures, [&](const auto& one) { return matches(split(one.first, ' '), result.name); });
    if (feature == kFeatures.end()) continue;
    Coverage& sum = all[feature - kFeatures.begin()];
    const Verdict verdict = result.judgement.verdict;
    (verdict == Verdict::fail ? sum.failed : verdict == Verdict::skip ? sum.skipped : sum.passed)++;
  }
  return all;
}

std::vector<Answer> storage(const std::vector<Result>& results) {
  return {answer_for({"NVMe-oF", "storage/nvme", true}, results),
          answer_for({"NFS/RDMA", "storage/nfs", false}, results)};
}

}  // namespace krping::check
