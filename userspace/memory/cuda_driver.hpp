// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The little of CUDA's driver API that we use. It is loaded at run time, so the build needs none.
#pragma once

#include <cstddef>
#include <cstdint>

namespace krping::memory {

struct CudaDriver {
  using Result = int;  // 0 is success
  using Pointer = unsigned long long;
  using Context = void*;

  static constexpr Result kOutOfMemory = 2;
  static constexpr int kAttributeSyncMemops = 6;
  static constexpr int kHandleTypeDmabuf = 1;

  // Throws if libcuda is missing or does not start. It is never unloaded: it has threads.
  static const CudaDriver& get();
  // Throws unless `result` is success. `what` completes "CUDA cannot".
  void check(Result result, const char* what) const;

  Result (*init)(unsigned int flags);
  Result (*error_name)(Result result, const char** name);
  Result (*device_count)(int* count);
  Result (*device)(int* device, int ordinal);
  Result (*retain_context)(Context* context, int device);
  Result (*release_context)(int device);
  Result (*set_context)(Context context);
  Result (*synchronize)();
  Result (*allocate)(Pointer* pointer, std::size_t size);
  Result (*free)(Pointer pointer);
  Result (*set_attribute)(const void* value, int attribute, Pointer pointer);
  Result (*copy_to_host)(void* to, Pointer from, std::size_t len);
  Result (*copy_to_device)(Pointer to, const void* from, std::size_t len);
  // Null before CUDA 11.7.
  Result (*export_range)(void* handle, Pointer pointer, std::size_t size, int type,
                         unsigned long long flags);
};

}  // namespace krping::memory
