// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/kernel/attributes.hpp"

#include <netlink/attr.h>

#include <algorithm>
#include <cstring>

namespace krping {
namespace {

template <typename T>
T load(Bytes bytes) {
  T value = 0;
  if (bytes.size() >= sizeof(value)) std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

}  // namespace

Attributes::Attributes(Bytes stream) {
  int left = static_cast<int>(stream.size());
  for (const auto* at = reinterpret_cast<const nlattr*>(stream.data()); nla_ok(at, left);
       at = nla_next(at, &left))
    all_.emplace_back(nla_type(at),
                      Bytes(static_cast<const std::byte*>(nla_data(at)), nla_len(at)));
}

bool Attributes::has(int type) const {
  return std::any_of(all_.begin(), all_.end(), [=](const auto& one) { return one.first == type; });
}

Bytes Attributes::payload(int type) const {
  for (const auto& [its_type, bytes] : all_)
    if (its_type == type) return bytes;
  return {};
}

std::uint32_t Attributes::u32(int type) const { return load<std::uint32_t>(payload(type)); }

std::uint64_t Attributes::u64(int type) const { return load<std::uint64_t>(payload(type)); }

std::string Attributes::text(int type) const {
  const Bytes bytes = payload(type);
  const auto* first = reinterpret_cast<const char*>(bytes.data());
  return {first, std::find(first, first + bytes.size(), '\0')};
}

std::vector<Attributes> Attributes::nests(int type) const {
  std::vector<Attributes> found;
  for (const auto& [its_type, bytes] : all_)
    if (its_type == type) found.emplace_back(bytes);
  return found;
}

}  // namespace krping
