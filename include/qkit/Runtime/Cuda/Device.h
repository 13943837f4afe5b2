//===- Device.h - The GPU that sessions share -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CUDA_DEVICE_H
#define QKIT_RUNTIME_CUDA_DEVICE_H

#include "qkit/Runtime/Cuda/Gpu.h"
#include "qkit/Runtime/Memory.h"

#include <mutex>
#include <string>
#include <type_traits>

namespace qkit::cuda {

/// Device 0. It is released with the last thing that lives on it, but its
/// context stays, since making one takes some tenths of a second.
struct Device : Gpu {
  Device() = default;
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  std::string name;

  /// The *tail* is made to follow all work that may use qkit's memory. So a
  /// free on the tail is safe, and makes neither the host nor any other stream
  /// wait. `loader` has nothing but uploads.
  Stream tail = nullptr, loader = nullptr;

  /// For one stream to wait for another.
  Event event = nullptr;
  std::mutex eventMutex;
};

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// A series of driver calls, with the device's context current.
class Calls : public DriverCalls {
public:
  /// Opens the device, unless that is open already.
  Calls();
  explicit Calls(std::shared_ptr<Device> device);
  Calls(const Calls &) = delete;
  Calls &operator=(const Calls &) = delete;
  ~Calls() { leave(); }

  /// Takes charge of `handle`, if it is set. If queued work `mayUse` it,
  /// releasing it first waits for the tail.
  template <typename Handle, typename Parameter>
  Owned<Handle> own(Handle handle, DriverFunction<Parameter> Driver::*release,
                    bool mayUse = false) const {
    if (!handle)
      return nullptr;
    return {handle, [device = device, release, mayUse](Handle owned) {
              Calls calls(device);
              if (mayUse)
                calls(&Driver::waitForStream, device->tail);
              (device->driver.*release).address(owned);
            }};
  }

  /// These return null after a failure. The first gives memory to later work on
  /// `stream`. Pinned memory is the host's, and can be copied asynchronously.
  Memory allocate(size_t bytes, Stream stream);
  Memory allocatePinned(size_t bytes);
  Owned<Module> loadModule(const char *ptx);
  Owned<Event> createEvent(unsigned flags);

  /// These wait for the copy. The second comes after the tail's work.
  Memory upload(const void *data, size_t bytes);
  void download(void *to, const void *from, size_t bytes);

  /// Says that the work so far on `stream` may use `resource`. The tail follows
  /// that work, or if it is being captured, the graph keeps the resource.
  void noteUse(Stream stream, std::shared_ptr<void> resource);

  /// Has later work on `stream` wait for the tail's work so far.
  void orderAfterTail(Stream stream);

  /// Has `waiter` wait for the work so far on `stream`. Neither is capturing.
  void order(Stream stream, Stream waiter);

  void refuse(std::string reason);

  const std::shared_ptr<Device> &getDevice() const { return device; }

  /// Says what failed, for the user.
  std::string getError() const;

private:
  void openDevice();
  std::string describeCall() const;

  std::shared_ptr<Device> device;

  /// What an error says in place of the failure's own text, and after it.
  std::string reason, remark;
};

} // namespace qkit::cuda

#endif // QKIT_RUNTIME_CUDA_DEVICE_H
