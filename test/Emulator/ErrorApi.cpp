//===- ErrorApi.cpp - The names and descriptions of errors ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Error.h"

namespace {
struct Description {
  CUresult code;
  const char *name;
  const char *text;
};
} // namespace

#define DESCRIBE(name, text) {CUDA_##name, "CUDA_" #name, text}
constexpr Description descriptions[] = {
    DESCRIBE(SUCCESS, "no error"),
    DESCRIBE(ERROR_INVALID_VALUE, "invalid argument"),
    DESCRIBE(ERROR_OUT_OF_MEMORY, "out of memory"),
    DESCRIBE(ERROR_NOT_INITIALIZED, "initialization error"),
    DESCRIBE(ERROR_DEINITIALIZED, "driver shutting down"),
    DESCRIBE(ERROR_STUB_LIBRARY, "CUDA driver is a stub library"),
    DESCRIBE(ERROR_DEVICE_UNAVAILABLE, "the device is busy or unavailable"),
    DESCRIBE(ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    DESCRIBE(ERROR_INVALID_DEVICE, "invalid device ordinal"),
    DESCRIBE(ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    DESCRIBE(ERROR_INVALID_CONTEXT, "invalid device context"),
    DESCRIBE(ERROR_NO_BINARY_FOR_GPU, "no kernel image suits the device"),
    DESCRIBE(ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    DESCRIBE(ERROR_JIT_COMPILER_NOT_FOUND, "PTX JIT compiler not found"),
    DESCRIBE(ERROR_UNSUPPORTED_PTX_VERSION, "the PTX version is unsupported"),
    DESCRIBE(ERROR_INVALID_HANDLE, "invalid resource handle"),
    DESCRIBE(ERROR_ILLEGAL_STATE, "the operation is illegal in this state"),
    DESCRIBE(ERROR_NOT_FOUND, "named symbol not found"),
    DESCRIBE(ERROR_NOT_READY, "device not ready"),
    DESCRIBE(ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    DESCRIBE(ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources for launch"),
    DESCRIBE(ERROR_LAUNCH_TIMEOUT, "the launch timed out"),
    DESCRIBE(ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    DESCRIBE(ERROR_ILLEGAL_INSTRUCTION,
             "an illegal instruction was encountered"),
    DESCRIBE(ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    DESCRIBE(ERROR_INVALID_PC, "invalid program counter"),
    DESCRIBE(ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    DESCRIBE(ERROR_NOT_SUPPORTED, "operation not supported"),
    DESCRIBE(ERROR_SYSTEM_DRIVER_MISMATCH, "the driver's parts do not match"),
    DESCRIBE(ERROR_STREAM_CAPTURE_UNSUPPORTED,
             "not permitted during a capture"),
    DESCRIBE(ERROR_STREAM_CAPTURE_INVALIDATED, "the capture had an error"),
    DESCRIBE(ERROR_UNKNOWN, "unknown error")};
#undef DESCRIBE

static CUresult describe(CUresult code, const char *Description::*field,
                         const char **result) {
  if (!result)
    return CUDA_ERROR_INVALID_VALUE;
  *result = nullptr;
  for (const Description &description : descriptions)
    if (description.code == code)
      *result = description.*field;
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
  return describe(code, &Description::name, name);
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  return describe(code, &Description::text, text);
}
