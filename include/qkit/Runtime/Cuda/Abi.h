//===- Abi.h - What a GPU model's entry calls -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_ABI_H
#define QKIT_RUNTIME_CUDA_ABI_H

#include "qkit/Runtime/Array.h"
#include "qkit/Runtime/Fault.h"

namespace qkit::cuda {

/// That of each address which the runtime hands to an entry.
inline constexpr size_t kAlignment = 16;

/// The first fault that any thread has reported, without a lock.
///
/// Each word holds the fault's position above a piece of the rest, and a thread
/// takes the atomic minimum of each. So all words end up with the least
/// position, and its pieces. Before that, all bits are 1.
struct FaultRecord {
  static constexpr int kPieceBits = 22, kPiecesOfNumber = 3;
  using Number = Array<uint64_t, kPiecesOfNumber>;

  Fault decode() const;

  alignas(kAlignment) uint64_t kind;
  /// From the lowest bits up.
  Number value, limit;
};

/// What a kernel allows its launch.
enum LaunchFlags : uint8_t {
  /// It is right with any number of blocks, and best with no more than the
  /// device holds at one time.
  kPersistent = 1,
  /// It may start before the kernel before it ends, since it waits by itself.
  kDependent = 2,
  /// Its last argument points at a `PixelMap`, and becomes a tensor map.
  kHasPixelMap = 4
};
/// The attribute of a `gpu.launch_func` that holds them.
inline constexpr const char *kLaunchFlagsAttr = "launch_flags";

/// How the copy engine gathers `rows` pixels of `rowBytes` into shared memory,
/// with the swizzle of that width. All fields are words, as the entry stores.
struct PixelMap {
  /// The address of the first window.
  uint64_t address;
  /// 2 for a matrix, or 4 for images. Channels come first, and have no stride.
  uint64_t rank;
  Array<uint64_t, 4> sizes;
  Array<uint64_t, 3> strides;
  /// Across and then down: from a window's first tap to its last, and to the
  /// next window.
  Array<uint64_t, 2> reach, steps;
  uint64_t rows, rowBytes;

  bool operator==(const PixelMap &) const = default;
};

/// The context of an `EntryFunction` for a GPU. Such an entry runs on the host
/// and is given device addresses. It does not touch the device, but says what
/// to launch. A session and a compiled library each define this, and the
/// functions below.
struct Recording;

inline constexpr const char *kBeginStepSymbol = "qkitCudaBeginStep";
inline constexpr const char *kEnqueueSymbol = "qkitCudaEnqueue";
inline constexpr const char *kReserveSymbol = "qkitCudaReserve";
inline constexpr const char *kReserveFaultsSymbol = "qkitCudaReserveFaults";

extern "C" void qkitCudaBeginStep(Recording *recording, int64_t step);
/// Each argument has 64 bits. A launch of no blocks is dropped.
extern "C" void qkitCudaEnqueue(Recording *recording, const char *kernel,
                                int64_t blocks, int64_t threads,
                                int32_t sharedBytes, int32_t flags,
                                const uint64_t *arguments,
                                int64_t argumentCount);
/// These return device memory that lasts for the call.
extern "C" void *qkitCudaReserve(Recording *recording, int64_t bytes);
extern "C" void *qkitCudaReserveFaults(Recording *recording, int64_t step);

inline size_t alignSize(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_ABI_H
