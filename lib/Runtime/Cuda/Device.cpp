//===- Device.cpp - The GPU, and calls of its driver ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Device.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <dlfcn.h>
#include <mutex>
#include <utility>

using namespace qkit;
using namespace qkit::cuda;
using std::to_string;

static constexpr int kLeastDriverVersion = 12000, kLeastCapability = 8;
static constexpr int kHopperDriverVersion = 12040;
static constexpr const char *kCannotRun = "cannot use target 'cuda': ";

Device::~Device() {
  if (context)
    driver.releaseContext.address(handle);
}

Calls::Calls() {
  static std::mutex mutex;
  static std::weak_ptr<Device> shared;
  std::scoped_lock lock(mutex);
  device = shared.lock();
  if (!device)
    open();
  if (failed()) {
    error.insert(0, kCannotRun);
    return;
  }
  shared = device;
  enter();
}

Calls::Calls(std::shared_ptr<Device> device) : device(std::move(device)) {
  enter();
}

void Calls::enter() {
  isCurrent = (*this)(&Driver::pushContext, device->context);
}

Calls::~Calls() {
  Context own;
  if (isCurrent)
    device->driver.popContext.address(&own);
}

/// A driver is never unloaded, since its threads may outlive any use of it.
void Calls::loadDriver() {
  const char *path = std::getenv("QKIT_CUDA_DRIVER");
  void *library =
      dlopen(path && *path ? path : "libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    error = std::string("there is no NVIDIA driver (") + dlerror() + ")";
    return;
  }

  const char *missing = nullptr;
  const char *optional = device->driver.addEdges.symbol;
  auto load = [&](auto &function) {
    function.address = reinterpret_cast<decltype(function.address)>(
        dlsym(library, function.symbol));
    if (!function.address && function.symbol != optional)
      missing = function.symbol;
  };
#define QKIT_CUDA_FUNCTION(NAME, ...) load(device->driver.NAME);
#include "qkit/Runtime/Cuda/Driver.def"
  if (missing)
    error = std::string("the NVIDIA driver lacks ") + missing +
            "; qkit needs one for CUDA 12.0 or later";
}

void Calls::open() {
  Calls &call = *this;
  device = std::make_shared<Device>();
  loadDriver();

  int version = 0, count = 0, major = 0, minor = 0;
  call(&Driver::initialize, 0);
  if (call(&Driver::getVersion, &version) && version < kLeastDriverVersion)
    error = "the NVIDIA driver is for CUDA " + to_string(version / 1000) + "." +
            to_string(version % 1000 / 10) + ", but qkit needs 12.0 or later";
  if (call(&Driver::countDevices, &count) && count == 0)
    check(kNoDevice, "");

  std::array<char, 256> name = {};
  call(&Driver::getDevice, &device->handle, 0);
  call(&Driver::getName, name.data(), static_cast<int>(name.size()) - 1,
       device->handle);
  call(&Driver::getAttribute, &major, kCapabilityMajor, device->handle);
  if (call(&Driver::getAttribute, &minor, kCapabilityMinor, device->handle) &&
      major < kLeastCapability)
    error = std::string("the GPU, ") + name.data() +
            ", has compute capability " + to_string(major) + "." +
            to_string(minor) + ", but qkit needs 8.0 or later";

  call(&Driver::getAttribute, &device->multiprocessors, kMultiprocessorCount,
       device->handle);
  device->isHopper = major == 9 && minor == 0 &&
                     version >= kHopperDriverVersion &&
                     device->driver.addEdges.address != nullptr;

  Context context = nullptr;
  if (call(&Driver::retainContext, &context, device->handle))
    device->context = context;
}

bool Calls::check(Result result, const char *symbol) {
  size_t bytes = std::exchange(wantedBytes, 0);
  if (result == kSuccess)
    return true;
  if (result == kNoDevice) {
    error = "the NVIDIA driver finds no GPU";
  } else if (result == kOutOfMemory && bytes) {
    error = "not enough GPU memory for " + to_string(bytes) + " more bytes";
  } else {
    const char *name = nullptr, *text = nullptr;
    device->driver.getErrorName.address(result, &name);
    device->driver.getErrorText.address(result, &text);
    error = std::string(symbol) + " failed with " +
            (name ? name : "error " + to_string(result));
    if (text)
      error += std::string(": ") + text;
  }
  return false;
}

Memory Calls::allocate(size_t bytes) {
  // The driver refuses to allocate nothing.
  wantedBytes = std::max<size_t>(bytes, 1);
  DevicePointer address = 0;
  if (!(*this)(&Driver::allocate, &address, wantedBytes))
    return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return own(reinterpret_cast<std::byte *>(address), &Driver::free);
}

Memory Calls::allocatePinned(size_t bytes) {
  void *address = nullptr;
  if (!(*this)(&Driver::allocatePinned, &address, std::max<size_t>(bytes, 1)))
    return nullptr;
  return own(static_cast<std::byte *>(address), &Driver::freePinned);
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
    return own(module, &Driver::unloadModule);
  if (log.front())
    error += std::string(" (") + log.data() + ")";
  return nullptr;
}

Owned<Event> Calls::createEvent(unsigned flags) {
  Event event = nullptr;
  if (!(*this)(&Driver::createEvent, &event, flags))
    return nullptr;
  return own(event, &Driver::destroyEvent);
}

Memory Calls::upload(const void *data, size_t bytes) {
  Memory memory = allocate(bytes);
  Stream stream = toStream(kPerThreadStream);
  if (bytes > 0)
    (*this)(&Driver::copyIn, toDevicePointer(memory.get()), data, bytes,
            stream);
  return (*this)(&Driver::waitForStream, stream) ? memory : nullptr;
}

void Calls::download(void *to, const void *from, size_t bytes) {
  Stream stream = toStream(kPerThreadStream);
  (*this)(&Driver::synchronize);
  if (bytes > 0)
    (*this)(&Driver::copyOut, to, toDevicePointer(from), bytes, stream);
  (*this)(&Driver::waitForStream, stream);
}
