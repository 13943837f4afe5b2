//===- Device.cpp - The GPU that sessions share ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Device.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

using namespace qkit;
using namespace qkit::cuda;
using std::to_string;

namespace {

/// What callers' graphs have let go of. The driver says so on a thread that may
/// not call it, so the next use of the device releases these.
class Leftovers {
public:
  static Leftovers &get() {
    // The driver's threads may outlive static objects.
    static auto *all = new Leftovers;
    return *all;
  }

  void add(std::shared_ptr<void> resource) {
    std::scoped_lock lock(mutex);
    resources.push_back(std::move(resource));
  }

  std::vector<std::shared_ptr<void>> take() {
    std::scoped_lock lock(mutex);
    return std::exchange(resources, {});
  }

private:
  std::mutex mutex;
  std::vector<std::shared_ptr<void>> resources;
};

} // namespace

Device::~Device() {
  if (!context)
    return;
  DriverCalls calls;
  calls.gpu = this;
  calls.enter();
  for (Stream stream : {tail, loader})
    if (stream)
      driver.destroyStream.address(stream);
  if (event)
    driver.destroyEvent.address(event);
  calls.leave();
  driver.releaseContext.address(handle);
}

Calls::Calls() {
  Leftovers::get().take();
  static std::mutex mutex;
  static std::weak_ptr<Device> shared;
  std::scoped_lock lock(mutex);
  device = shared.lock();
  if (device) {
    gpu = device.get();
    enter();
    return;
  }
  openDevice();
  if (failed())
    refuse("cannot use target 'cuda': " + getError());
  else
    shared = device;
}

Calls::Calls(std::shared_ptr<Device> given) : device(std::move(given)) {
  Leftovers::get().take();
  gpu = device.get();
  enter();
}

void Calls::openDevice() {
  Calls &call = *this;
  device = std::make_shared<Device>();
  gpu = device.get();
  open(/*ordinal=*/0);
  static Context kept = nullptr;
  if (!failed() && kept != device->context)
    call(&Driver::retainContext, &kept, device->handle);

  std::array<char, 256> name = {};
  call(&Driver::getName, name.data(), static_cast<int>(name.size()) - 1,
       device->handle);
  device->name = name.data();
  enter();
  call(&Driver::createStream, &device->tail, kNonBlocking);
  call(&Driver::createStream, &device->loader, kNonBlocking);
  call(&Driver::createEvent, &device->event, kEventDisableTiming);
}

void Calls::refuse(std::string given) {
  failure = Failure::Refusal;
  reason = std::move(given);
}

std::string Calls::describeCall() const {
  const char *name = nullptr, *text = nullptr;
  gpu->driver.getErrorName.address(result, &name);
  gpu->driver.getErrorText.address(result, &text);
  return std::string(detail) + " failed with " +
         (name ? name : "error " + to_string(result)) +
         (text ? std::string(": ") + text : "") + remark;
}

std::string Calls::getError() const {
  switch (failure) {
  case Failure::NoDriver:
    return std::string("there is no NVIDIA driver (") + detail + ")";
  case Failure::MissingFunction:
    return std::string("the NVIDIA driver lacks ") + detail +
           "; qkit needs one for CUDA 12.0 or later";
  case Failure::OldDriver:
    return "the NVIDIA driver is for CUDA " +
           to_string(gpu->driverVersion / 1000) + "." +
           to_string(gpu->driverVersion % 1000 / 10) +
           ", but qkit needs 12.0 or later";
  case Failure::NoDevice:
    return "the NVIDIA driver finds no GPU";
  case Failure::OldDevice:
    return "the GPU has compute capability " + to_string(gpu->capability / 10) +
           "." + to_string(gpu->capability % 10) +
           ", but qkit needs 8.0 or later";
  case Failure::FailedCall:
    return describeCall();
  default:
    return reason;
  }
}

Memory Calls::allocate(size_t bytes, Stream stream) {
  // An allocation in a captured stream would belong to the caller's graph.
  bool isCaptured = findCapture(stream) != nullptr;
  if (failed())
    return nullptr;

  // The driver refuses to allocate nothing.
  DevicePointer address = 0;
  if (!(*this)(&Driver::allocate, &address, std::max<size_t>(bytes, 1),
               isCaptured ? device->loader : stream)) {
    if (result == kOutOfMemory)
      refuse("not enough GPU memory for " + to_string(bytes) + " more bytes");
    return nullptr;
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  Memory memory(reinterpret_cast<std::byte *>(address), [device = device](
                                                            std::byte *owned) {
    Calls calls(device);
    device->driver.free.address(toDevicePointer(owned), device->tail);
  });

  // Even unused, it may be freed only after it has been allocated.
  if (isCaptured || stream == device->loader)
    (*this)(&Driver::waitForStream, device->loader);
  else
    order(stream, device->tail);
  return failed() ? nullptr : memory;
}

Memory Calls::allocatePinned(size_t bytes) {
  void *address = nullptr;
  if (!(*this)(&Driver::allocatePinned, &address, std::max<size_t>(bytes, 1)))
    return nullptr;
  return own(static_cast<std::byte *>(address), &Driver::freePinned,
             /*mayUse=*/true);
}

Owned<Module> Calls::loadModule(const char *ptx) {
  constexpr size_t kLogBytes = 1024;
  std::array<char, kLogBytes + 1> log = {};
  std::array options = {kJitErrorLog, kJitErrorLogSize};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes it so.
  auto *size = reinterpret_cast<void *>(kLogBytes);
  std::array<void *, 2> values = {log.data(), size};

  Module module = nullptr;
  if ((*this)(&Driver::loadModule, &module, ptx, options.size(), options.data(),
              values.data()))
    return own(module, &Driver::unloadModule, /*mayUse=*/true);
  if (log.front())
    remark = std::string(" (") + log.data() + ")";
  return nullptr;
}

Owned<Event> Calls::createEvent(unsigned flags) {
  Event event = nullptr;
  if (!(*this)(&Driver::createEvent, &event, flags))
    return nullptr;
  return own(event, &Driver::destroyEvent);
}

Memory Calls::upload(const void *data, size_t bytes) {
  Memory memory = allocate(bytes, device->loader);
  if (bytes == 0 || !(*this)(&Driver::copyIn, toDevicePointer(memory.get()),
                             data, bytes, device->loader))
    return failed() ? nullptr : memory;
  if ((*this)(&Driver::waitForStream, device->loader))
    return memory;
  Calls(device).order(device->loader, device->tail);
  return nullptr;
}

void Calls::download(void *to, const void *from, size_t bytes) {
  if (bytes > 0)
    (*this)(&Driver::copyOut, to, toDevicePointer(from), bytes, device->tail);
  (*this)(&Driver::waitForStream, device->tail);
}

void Calls::order(Stream stream, Stream waiter) {
  std::scoped_lock lock(device->eventMutex);
  (*this)(&Driver::recordEvent, device->event, stream);
  (*this)(&Driver::orderAfterEvent, waiter, device->event, 0);
}

void Calls::noteUse(Stream stream, std::shared_ptr<void> resource) {
  Graph graph = findCapture(stream);
  if (!graph)
    return order(stream, device->tail);

  using Kept = std::shared_ptr<void>;
  auto release = [](void *kept) {
    Leftovers::get().add(
        std::move(*std::unique_ptr<Kept>(static_cast<Kept *>(kept))));
  };
  // After a failure this leaks, since the graph may still use the resource.
  UserObject object = nullptr;
  (*this)(&Driver::createObject, &object, new Kept(std::move(resource)),
          release, 1, kNoDestructorSync);
  (*this)(&Driver::giveToGraph, graph, object, 1, kMoveObject);
}

/// A captured stream cannot wait for anything outside its graph.
void Calls::orderAfterTail(Stream stream) {
  if (findCapture(stream))
    (*this)(&Driver::waitForStream, device->tail);
  else
    order(device->tail, stream);
}
