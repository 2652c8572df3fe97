// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check/catalogue.hpp"

#include "check/cases/list.hpp"

namespace krping::check {

std::string Memory::options() const {
  return (kind.empty() ? "" : "memory=" + kind + ",") +
         (map_at == 0 ? "" : fmt::format("map_at={:#x},", map_at));
}

Limits common_limits(const Limits& client, const Limits& target) {
  Limits both = client;
  for (std::size_t i = 0; i < both.value.size(); i++) {
    if (i == KRP_LIMIT_CAN || i == KRP_LIMIT_PAGE_SIZES)
      both.value.at(i) &= target.value.at(i);
    else if (i != KRP_LIMIT_INLINE)
      both.value.at(i) = std::min(both.value.at(i), target.value.at(i));
  }
  return both;
}

std::vector<Case> catalogue(const Device& device) {
  List list(device);
  for (const auto add : {add_transfers, add_dma_keys, add_addresses, add_layouts, add_protection,
                         add_key_life, add_queues, add_errors, add_storage, add_large_reads})
    add(list);
  return list.cases;
}

}  // namespace krping::check
