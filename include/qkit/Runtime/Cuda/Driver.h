//===- Driver.h - The part of the CUDA driver API in use ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_DRIVER_H
#define QKIT_RUNTIME_CUDA_DRIVER_H

#include "qkit/Runtime/Array.h"

#include <stdint.h>

/// These match `cuda.h` of CUDA 12, so that building needs no toolkit.
namespace qkit::cuda {

using Result = int;
inline constexpr Result kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100;

using DevicePointer = unsigned long long;
using Context = struct OpaqueContext *;
using Module = struct OpaqueModule *;
using Function = struct OpaqueFunction *;
using Stream = struct OpaqueStream *;
using Event = struct OpaqueEvent *;
using Graph = struct OpaqueGraph *;
using GraphNode = struct OpaqueGraphNode *;
using GraphExec = struct OpaqueGraphExec *;
using UserObject = struct OpaqueUserObject *;

inline constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;
inline constexpr int kMultiprocessorCount = 16;
inline constexpr int kMostDynamicSharedBytes = 8;
inline constexpr unsigned char kProgrammaticPort = 1, kProgrammaticEdge = 1;
inline constexpr int kJitErrorLog = 5, kJitErrorLogSize = 6;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kNonBlocking = 1;
inline constexpr uintptr_t kLegacyStream = 1, kPerThreadStream = 2;
inline constexpr int kRelaxedCapture = 2, kNotCapturing = 0;
inline constexpr unsigned kNoDestructorSync = 1, kMoveObject = 1;

struct KernelNodeParams {
  Function function;
  unsigned gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes;
  void **arguments, **extra;
  void *kernel;
  Context context;
};

struct alignas(64) TensorMap {
  Array<uint64_t, 16> opaque;
};
inline constexpr int kMapOfBytes = 0, kNoInterleave = 0, kZeroFill = 0;
inline constexpr int kSwizzle64 = 2, kSwizzle128 = 3, kPromote128 = 2;

struct EdgeData {
  unsigned char fromPort, toPort, type;
  Array<unsigned char, 5> reserved;
};

template <typename... Parameters>
struct DriverFunction {
  const char *symbol;
  Result (*address)(Parameters...) = nullptr;
};

struct Driver {
#define QKIT_CUDA_FUNCTION(NAME, SYMBOL, ...)                                  \
  DriverFunction<__VA_ARGS__> NAME = {#SYMBOL};
#include "qkit/Runtime/Cuda/Driver.def"
};

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_DRIVER_H
