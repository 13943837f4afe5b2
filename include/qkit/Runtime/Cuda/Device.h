//===- Device.h - The GPU, and calls of its driver ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_DEVICE_H
#define QKIT_RUNTIME_CUDA_DEVICE_H

#include "qkit/Runtime/Cuda/Driver.h"
#include "qkit/Runtime/Memory.h"

#include <string>
#include <type_traits>

namespace qkit::cuda {

/// The driver and the primary context of device 0, which other libraries in the
/// process share. It is released with the last thing that lives on it.
struct Device {
  Device() = default;
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  Driver driver;
  int handle = 0, multiprocessors = 0;
  /// Whether the device and its driver can run the target `cuda-sm90`.
  bool isHopper = false;
  Context context = nullptr;
};

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// A series of driver calls, with the device's context current. After the first
/// failure it makes no more of them, so that callers need to check only once.
class Calls {
public:
  /// Loads the driver that `QKIT_CUDA_DRIVER` names, or else the system's, and
  /// opens the device, unless that is open already.
  Calls();
  explicit Calls(std::shared_ptr<Device> device);
  Calls(const Calls &) = delete;
  Calls &operator=(const Calls &) = delete;
  ~Calls();

  /// Returns whether all calls have succeeded, this one included.
  template <typename... Parameters>
  bool operator()(DriverFunction<Parameters...> Driver::*member,
                  std::type_identity_t<Parameters>... arguments) {
    if (!error.empty())
      return false;
    const auto &function = device->driver.*member;
    return check(function.address(arguments...), function.symbol);
  }

  /// Takes charge of `handle`, if it is set. Releasing it first waits for the
  /// work on all streams, which may still use it.
  template <typename Handle, typename Parameter>
  Owned<Handle> own(Handle handle,
                    DriverFunction<Parameter> Driver::*release) const {
    if (!handle)
      return nullptr;
    return {
        handle, [device = device, release](Handle owned) {
          Calls calls(device);
          calls(&Driver::synchronize);
          (device->driver.*release).address(reinterpret_cast<Parameter>(owned));
        }};
  }

  /// These return null after a failure. Pinned memory is the host's, and can be
  /// copied asynchronously.
  Memory allocate(size_t bytes);
  Memory allocatePinned(size_t bytes);
  Owned<Module> loadModule(const char *ptx);
  Owned<Event> createEvent(unsigned flags);

  /// These wait for the copy.
  Memory upload(const void *data, size_t bytes);
  void download(void *to, const void *from, size_t bytes);

  const std::shared_ptr<Device> &getDevice() const { return device; }
  bool failed() const { return !error.empty(); }
  /// Says what failed, for the user.
  const std::string &getError() const { return error; }

private:
  void open();
  void loadDriver();
  void enter();
  bool check(Result result, const char *symbol);

  std::shared_ptr<Device> device;
  bool isCurrent = false;
  /// The size of an allocation that is under way.
  size_t wantedBytes = 0;
  std::string error;
};

inline DevicePointer toDevicePointer(const void *address) {
  return reinterpret_cast<DevicePointer>(address);
}

inline Stream toStream(uintptr_t handle) {
  return reinterpret_cast<Stream>(handle); // NOLINT(performance-no-int-to-ptr)
}

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_DEVICE_H
