//===- driver_header.cpp - qkit's declarations against cuda.h -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Driver.h"

#include <cuda.h>

#include <string_view>
#include <type_traits>

using namespace qkit::cuda;

/// Turns one of NVIDIA's types into the one that qkit should have for it.
template <typename T>
struct Translate {
  using Type = T;
};
template <typename T>
using Ours = typename Translate<T>::Type;
template <typename T>
struct Translate<T *> {
  using Type = Ours<T> *;
};
template <typename T>
struct Translate<const T> {
  using Type = const Ours<T>;
};
template <typename R, typename... Parameters>
struct Translate<R(Parameters...)> {
  using Type = Ours<R>(Ours<Parameters>...);
};

#define TRANSLATE(THEIRS, OURS)                                                \
  static_assert(sizeof(THEIRS) == sizeof(OURS));                               \
  template <>                                                                  \
  struct Translate<THEIRS> {                                                   \
    using Type = OURS;                                                         \
  }
TRANSLATE(CUresult, Result);
TRANSLATE(CUdevice_attribute, int);
TRANSLATE(CUfunction_attribute, int);
TRANSLATE(CUjit_option, int);
TRANSLATE(CUcontext, Context);
TRANSLATE(CUmodule, Module);
TRANSLATE(CUfunction, Function);
TRANSLATE(CUkernel, void *);
TRANSLATE(CUstream, Stream);
TRANSLATE(CUevent, Event);
TRANSLATE(CUgraph, Graph);
TRANSLATE(CUgraphNode, GraphNode);
TRANSLATE(CUgraphExec, GraphExec);
TRANSLATE(CUDA_KERNEL_NODE_PARAMS, KernelNodeParams);
TRANSLATE(CUtensorMap, TensorMap);
TRANSLATE(CUtensorMapDataType, int);
TRANSLATE(CUtensorMapInterleave, int);
TRANSLATE(CUtensorMapSwizzle, int);
TRANSLATE(CUtensorMapL2promotion, int);
TRANSLATE(CUtensorMapFloatOOBfill, int);
TRANSLATE(CUgraphEdgeData, EdgeData);
TRANSLATE(CUuserObject, UserObject);
TRANSLATE(CUstreamCaptureMode, int);
TRANSLATE(CUstreamCaptureStatus, int);

#define QKIT_CUDA_FUNCTION(NAME, SYMBOL, ...)                                  \
  static_assert(std::is_same_v<decltype(Driver().NAME.address),                \
                               Ours<decltype(SYMBOL)> *>,                      \
                #SYMBOL);
#include "qkit/Runtime/Cuda/Driver.def"

#define SAME_FIELD(THEIRS, OURS)                                               \
  static_assert(                                                               \
      offsetof(CUDA_KERNEL_NODE_PARAMS, THEIRS) ==                             \
          offsetof(KernelNodeParams, OURS) &&                                  \
      std::is_same_v<Ours<decltype(CUDA_KERNEL_NODE_PARAMS::THEIRS)>,          \
                     decltype(KernelNodeParams::OURS)>)
SAME_FIELD(func, function);
SAME_FIELD(gridDimX, gridX);
SAME_FIELD(gridDimY, gridY);
SAME_FIELD(gridDimZ, gridZ);
SAME_FIELD(blockDimX, blockX);
SAME_FIELD(blockDimY, blockY);
SAME_FIELD(blockDimZ, blockZ);
SAME_FIELD(sharedMemBytes, sharedBytes);
SAME_FIELD(kernelParams, arguments);
SAME_FIELD(extra, extra);
SAME_FIELD(kern, kernel);
SAME_FIELD(ctx, context);

static_assert(kSuccess == CUDA_SUCCESS);
static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kMostDynamicSharedBytes ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kProgrammaticPort == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
static_assert(kProgrammaticEdge == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
static_assert(offsetof(CUgraphEdgeData, from_port) ==
                  offsetof(EdgeData, fromPort) &&
              offsetof(CUgraphEdgeData, type) == offsetof(EdgeData, type));
static_assert(alignof(TensorMap) == alignof(CUtensorMap));
static_assert(kMapOfBytes == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(kNoInterleave == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(kZeroFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
static_assert(kSwizzle64 == CU_TENSOR_MAP_SWIZZLE_64B);
static_assert(kSwizzle128 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(kPromote128 == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(kJitErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(kJitErrorLogSize == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(kNoDestructorSync == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
static_assert(kMoveObject == CU_GRAPH_USER_OBJECT_MOVE);
static_assert(kEventDisableTiming == CU_EVENT_DISABLE_TIMING);

// The header spells a stream's handle as a cast, which is no constant.
#define SPELL(...) std::string_view(#__VA_ARGS__)
#define EXPAND(...) SPELL(__VA_ARGS__)
static_assert(kPerThreadStream == 2 &&
              EXPAND(CU_STREAM_PER_THREAD) == "((CUstream)0x2)");
static_assert(kLegacyStream == 1 &&
              EXPAND(CU_STREAM_LEGACY) == "((CUstream)0x1)");
