//===- MemoryApi.cpp - Allocations and copies -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <cstring>

using namespace emulator;
using Kind = Allocation::Kind;

static void allocate(Driver &driver, CUdeviceptr *result, size_t size) {
  DeviceMemory &memory = driver.getContext()->memory;
  checkArgument(result && size, "the size or the result's pointer is zero");
  uint64_t capacity = driver.controls.memorySize;
  if (size > capacity || memory.countDeviceBytes() > capacity - size)
    fail(CUDA_ERROR_OUT_OF_MEMORY, "there is no room for ", size, " bytes");
  *result = memory.allocate(Kind::Device, size).address;
}

CUresult cuMemAlloc(CUdeviceptr *result, size_t size) {
  return serve({"cuMemAlloc", size},
               [&](Driver &driver) { allocate(driver, result, size); });
}

CUresult cuMemAllocAsync(CUdeviceptr *result, size_t size, CUstream stream) {
  return serve({"cuMemAllocAsync", size, stream}, [&](Driver &driver) {
    driver.getStream(stream);
    allocate(driver, result, size);
  });
}

CUresult cuMemAllocHost(void **result, size_t size) {
  return serve({"cuMemAllocHost", size}, [&](Driver &driver) {
    DeviceMemory &memory = driver.getContext()->memory;
    checkArgument(result && size, "the size or the result's pointer is zero");
    if (size > PTRDIFF_MAX)
      fail(CUDA_ERROR_OUT_OF_MEMORY, "there is no room for ", size, " bytes");
    *result = memory.allocate(Kind::Pinned, size).data;
  });
}

static void release(Driver &driver, Word address, Kind kind) {
  Context &context = *driver.getContextForCleanup();
  const Allocation *allocation = context.memory.find(address);
  checkArgument(allocation && allocation->address == address &&
                    allocation->kind == kind,
                "no such allocation starts at this address");
  if (context.willUse(*allocation))
    fail(CUDA_ERROR_ILLEGAL_STATE, "queued work still uses these ",
         allocation->size, " bytes");
  context.memory.release(address);
  driver.checkForFault();
}

CUresult cuMemFree(CUdeviceptr address) {
  return serve({"cuMemFree"},
               [&](Driver &driver) { release(driver, address, Kind::Device); });
}

/// This is the earliest that it could happen, which shows any work that still
/// uses the memory and that the stream does not follow.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return serve(
      {.name = "cuMemFreeAsync", .stream = stream}, [&](Driver &driver) {
        if (Context &context = *driver.getContextForCleanup(); !context.fault)
          context.finish(driver.getStream(stream));
        release(driver, address, Kind::Device);
      });
}

CUresult cuMemFreeHost(void *pointer) {
  return serve({"cuMemFreeHost"}, [&](Driver &driver) {
    release(driver, reinterpret_cast<Word>(pointer), Kind::Pinned);
  });
}

static std::byte *getDeviceBytes(Context &context, Word address, size_t size) {
  const Allocation *allocation = context.memory.find(address);
  checkArgument(allocation && allocation->contains(address, size),
                "the device range is outside any live allocation");
  return context.memory.access(address, size);
}

/// Checks a host range, and returns whether it is pinned.
static bool checkHostBytes(Context &context, const void *pointer, size_t size) {
  auto address = reinterpret_cast<Word>(pointer);
  checkArgument(pointer && !isDeviceAddress(address),
                "the host pointer is null or a device address");
  const Allocation *pinned = context.memory.find(address);
  checkArgument(!pinned || pinned->contains(address, size),
                "the host range runs past its pinned allocation");
  return pinned != nullptr;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size,
                           CUstream handle) {
  return serve({"cuMemcpyHtoDAsync", size, handle}, [&](Driver &driver) {
    Context &context = *driver.getContext();
    Stream &stream = driver.getStream(handle);
    if (size == 0)
      return;
    std::byte *target = getDeviceBytes(context, to, size);
    if (checkHostBytes(context, from, size)) {
      context.submit(stream, {[=] { std::memmove(target, from, size); },
                              {to, reinterpret_cast<Word>(from)}});
      return;
    }
    // Pageable memory is staged before the call returns, but arrives later.
    const auto *source = static_cast<const std::byte *>(from);
    auto copy = [target, staged = std::vector(source, source + size)] {
      std::memcpy(target, staged.data(), staged.size());
    };
    context.submit(stream, {std::move(copy), {to}});
  });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size,
                           CUstream handle) {
  return serve({"cuMemcpyDtoHAsync", size, handle}, [&](Driver &driver) {
    Context &context = *driver.getContext();
    Stream &stream = driver.getStream(handle);
    if (size == 0)
      return;
    const std::byte *source = getDeviceBytes(context, from, size);
    bool isPinned = checkHostBytes(context, to, size);
    WorkRef copy =
        context.submit(stream, {[=] { std::memmove(to, source, size); },
                                {reinterpret_cast<Word>(to), from}});
    if (!isPinned)
      Context::finish(copy);
    driver.checkForFault();
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                           CUstream handle) {
  return serve({"cuMemcpyDtoDAsync", size, handle}, [&](Driver &driver) {
    Context &context = *driver.getContext();
    if (size == 0)
      return;
    std::byte *target = getDeviceBytes(context, to, size);
    const std::byte *source = getDeviceBytes(context, from, size);
    checkArgument(to + size <= from || from + size <= to, "the ranges overlap");
    driver.submitOrCapture(
        handle, {[=] { std::memcpy(target, source, size); }, {to, from}});
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size,
                         CUstream handle) {
  return serve({"cuMemsetD8Async", size, handle}, [&](Driver &driver) {
    std::byte *target = getDeviceBytes(*driver.getContext(), to, size);
    driver.submitOrCapture(handle,
                           {[=] { std::memset(target, value, size); }, {to}});
  });
}
