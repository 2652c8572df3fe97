// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "memory/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "memory/explain.hpp"
#include "memory/source.hpp"

namespace krping::memory {

std::uint64_t page_size() { return static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)); }

Region Block::register_range(ibv_pd* pd, std::uint64_t offset, std::uint64_t len,
                             unsigned int access) {
  Mr mr(ibv_reg_mr(pd, data() + offset, len, access));
  if (!mr) {
    const int code = errno;
    throw explain(observe(pd, address() + offset, len, {.pin_errno = code}));
  }
  return {std::move(mr), "pinned"};
}

void Block::clear(const Progress& progress) {
  constexpr std::uint64_t kStride = 1 << 20;
  for (std::uint64_t offset = 0; offset < size(); offset += kStride) {
    const std::uint64_t len = std::min(kStride, size() - offset);
    to_cpu(offset, len);
    std::memset(data() + offset, 0, len);
    to_device(offset, len);
    if (progress && len == kStride) progress();
  }
}

Pool::Pool(Request request) : request_(std::move(request)), source_(open_source(request_)) {
  if (request_.map_at % granule() != 0) {
    throw Error(EINVAL,
                fmt::format("map_at={:#x} is not a multiple of this memory's {} pages",
                            request_.map_at, format_size(granule())),
                fmt::format("use map_at={:#x}", round_up(request_.map_at, granule())));
  }
}

Pool::~Pool() = default;

std::uint64_t Pool::granule() const { return source_->granule(); }

std::uint64_t Pool::reserve(std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (size > request_.limit - used_) {
    throw Error(ENOMEM,
                fmt::format("a buffer of {} is over the server's max_mem={}, of which {} is in use",
                            format_size(size), format_size(request_.limit), format_size(used_)),
                "use a smaller size= or txdepth=, or start the server with a higher max_mem=");
  }
  std::uint64_t offset = 0;
  if (request_.map_at != 0 || source_->has_offsets()) {
    for (const auto& [start, len] : taken_) {
      if (start - offset >= size) break;
      offset = start + len;
    }
    taken_.emplace(offset, size);
  }
  used_ += size;
  return offset;
}

void Pool::release(std::uint64_t offset, std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  taken_.erase(offset);
  used_ -= size;
}

std::unique_ptr<Block> Pool::allocate(std::uint64_t size, const Progress& progress) {
  size = round_up(std::max<std::uint64_t>(size, 1), granule());
  const std::uint64_t offset = reserve(size);
  std::shared_ptr<void> lease(nullptr, [this, offset, size](void*) { release(offset, size); });
  const std::uint64_t address = request_.map_at != 0 ? request_.map_at + offset : 0;
  auto block = source_->allocate({size, offset, address}, progress);
  block->lease_ = std::move(lease);
  return block;
}

const char* try_registration(Pool& pool, ibv_context* device, std::uint64_t size) {
  const Pd pd(ibv_alloc_pd(device));
  if (!pd) {
    const int code = errno;
    throw Error(code,
                fmt::format("{} gives no protection domain: {}",
                            ibv_get_device_name(device->device), errno_text(code)),
                "run 'krpingctl doctor'");
  }
  const auto block = pool.allocate(size);
  constexpr unsigned int kAll =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  return block->register_range(pd.get(), 0, block->size(), kAll).path;
}

}  // namespace krping::memory
