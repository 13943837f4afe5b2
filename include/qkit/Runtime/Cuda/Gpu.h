//===- Gpu.h - Calls to the driver ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_GPU_H
#define QKIT_RUNTIME_CUDA_GPU_H

#include "qkit/Runtime/Cuda/Abi.h"
#include "qkit/Runtime/Cuda/Driver.h"

namespace qkit::cuda {

/// The driver, and the primary context of one device, which other libraries in
/// the process share.
struct Gpu {
  Driver driver;
  Context context = nullptr;
  int handle = 0, driverVersion = 0, multiprocessors = 0;

  /// As 86 for `sm_86`.
  int capability = 0;

  /// Whether the device and its driver can run the target `cuda-sm90`.
  bool isHopper = false;
};

/// What all launches of a kernel have in common.
struct LoadedKernel {
  Function function;
  unsigned mostBlocks;
};

/// A series of driver calls. After the first failure it makes no more of them,
/// so that callers need to check only once. Sessions and compiled libraries
/// share it.
class DriverCalls {
  template <typename T>
  struct Given {
    using Type = T;
  };

public:
  enum class Failure : uint8_t {
    None,
    NoDriver,
    MissingFunction,
    OldDriver,
    NoDevice,
    OldDevice,
    FailedCall,
    Refusal
  };

  /// Loads the driver that `QKIT_CUDA_DRIVER` names, or else the system's, and
  /// retains the context of a device.
  void open(int ordinal);

  /// Between these the context is current, and no call disturbs a graph that
  /// some stream is capturing.
  void enter();
  void leave();

  /// Returns whether all calls have succeeded, this one included.
  template <typename... Parameters>
  bool operator()(DriverFunction<Parameters...> Driver::*member,
                  typename Given<Parameters>::Type... arguments) {
    if (failed())
      return false;
    const auto &function = gpu->driver.*member;
    result = function.address(arguments...);
    if (result != kSuccess) {
      failure = result == kNoDevice ? Failure::NoDevice : Failure::FailedCall;
      detail = function.symbol;
    }
    return !failed();
  }

  bool failed() const { return failure != Failure::None; }

  /// Returns the graph that `stream` is capturing, or null.
  Graph findCapture(Stream stream);

  LoadedKernel loadKernel(Module module, const char *name, unsigned threads,
                          unsigned sharedBytes, unsigned flags);
  void encode(const PixelMap &map, TensorMap &encoded);

  Gpu *gpu = nullptr;
  Failure failure = Failure::None;
  Result result = kSuccess;

  /// The function that failed or is missing, or why there is no driver.
  const char *detail = nullptr;

private:
  void loadDriver();

  bool isCurrent = false, isRelaxed = false;
  int captureMode = kRelaxedCapture;
};

inline DevicePointer toDevicePointer(const void *address) {
  return reinterpret_cast<DevicePointer>(address);
}

inline Stream toStream(uintptr_t handle) {
  return reinterpret_cast<Stream>(handle); // NOLINT(performance-no-int-to-ptr)
}

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_GPU_H
