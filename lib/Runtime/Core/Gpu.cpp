//===- Gpu.cpp - Calls to the driver --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Gpu.h"

#include "Linux.h"

using namespace qkit;
using namespace qkit::cuda;

Fault FaultRecord::decode() const {
  constexpr uint64_t kPieceMask = (uint64_t{1} << kPieceBits) - 1;
  auto join = [](const Number &pieces) {
    uint64_t number = 0;
    for (int i = 0; i < kPiecesOfNumber; ++i)
      number |= (pieces[i] & kPieceMask) << (i * kPieceBits);
    return static_cast<int64_t>(number);
  };
  if (kind == UINT64_MAX)
    return {};
  return {static_cast<Fault::Kind>(kind & kPieceMask),
          static_cast<int64_t>(kind >> kPieceBits), join(value), join(limit)};
}

/// A driver is never unloaded, since its threads may outlive any use of it.
void DriverCalls::loadDriver() {
  constexpr int kBindNow = 2;
  const char *path = getenv("QKIT_CUDA_DRIVER");
  void *library = dlopen(path && *path ? path : "libcuda.so.1", kBindNow);
  if (!library) {
    failure = Failure::NoDriver;
    detail = dlerror();
    return;
  }

  const char *optional = gpu->driver.addEdges.symbol;
  auto load = [&](auto &function) {
    function.address = reinterpret_cast<decltype(function.address)>(
        dlsym(library, function.symbol));
    if (!function.address && function.symbol != optional) {
      failure = Failure::MissingFunction;
      detail = function.symbol;
    }
  };
#define QKIT_CUDA_FUNCTION(NAME, ...) load(gpu->driver.NAME);
#include "qkit/Runtime/Cuda/Driver.def"
}

void DriverCalls::open(int ordinal) {
  constexpr int kLeastVersion = 12000, kLeastCapability = 80,
                kHopperVersion = 12040;
  DriverCalls &call = *this;
  loadDriver();
  int count = 0, major = 0, minor = 0;
  call(&Driver::initialize, 0);
  if (call(&Driver::getVersion, &gpu->driverVersion) &&
      gpu->driverVersion < kLeastVersion)
    failure = Failure::OldDriver;
  if (call(&Driver::countDevices, &count) && ordinal >= count)
    failure = Failure::NoDevice;

  call(&Driver::getDevice, &gpu->handle, ordinal);
  call(&Driver::getAttribute, &major, kCapabilityMajor, gpu->handle);
  call(&Driver::getAttribute, &minor, kCapabilityMinor, gpu->handle);
  gpu->capability = 10 * major + minor;
  if (!failed() && gpu->capability < kLeastCapability)
    failure = Failure::OldDevice;
  call(&Driver::getAttribute, &gpu->multiprocessors, kMultiprocessorCount,
       gpu->handle);
  gpu->isHopper = gpu->capability == 90 &&
                  gpu->driverVersion >= kHopperVersion &&
                  gpu->driver.addEdges.address != nullptr;

  Context context = nullptr;
  if (call(&Driver::retainContext, &context, gpu->handle))
    gpu->context = context;
}

void DriverCalls::enter() {
  isCurrent = (*this)(&Driver::pushContext, gpu->context);
  isRelaxed = (*this)(&Driver::exchangeCaptureMode, &captureMode);
}

void DriverCalls::leave() {
  Context own;
  if (isRelaxed)
    gpu->driver.exchangeCaptureMode.address(&captureMode);
  if (isCurrent)
    gpu->driver.popContext.address(&own);
}

/// The legacy stream cannot capture, and to ask it may be an error.
Graph DriverCalls::findCapture(Stream stream) {
  int status = kNotCapturing;
  Graph graph = nullptr;
  if (stream && stream != toStream(kLegacyStream))
    (*this)(&Driver::getCapture, stream, &status, nullptr, &graph, nullptr,
            nullptr);
  return status == kNotCapturing ? nullptr : graph;
}

LoadedKernel DriverCalls::loadKernel(Module module, const char *name,
                                     unsigned threads, unsigned sharedBytes,
                                     unsigned flags) {
  constexpr unsigned kDefaultSharedBytes = 48 << 10;
  DriverCalls &call = *this;
  LoadedKernel kernel = {nullptr, UINT32_MAX};
  call(&Driver::getFunction, &kernel.function, module, name);
  if (sharedBytes > kDefaultSharedBytes)
    call(&Driver::setFunctionAttribute, kernel.function,
         kMostDynamicSharedBytes, static_cast<int>(sharedBytes));
  if (int resident = 0;
      (flags & kPersistent) != 0 &&
      call(&Driver::countResidentBlocks, &resident, kernel.function,
           static_cast<int>(threads), sharedBytes))
    kernel.mostBlocks = resident * gpu->multiprocessors;
  return kernel;
}

void DriverCalls::encode(const PixelMap &map, TensorMap &encoded) {
  DriverCalls &call = *this;
  auto narrow = [](uint64_t word) { return static_cast<uint32_t>(word); };
  auto *address = __builtin_bit_cast(void *, map.address);
  int swizzle = map.rowBytes == 128 ? kSwizzle128 : kSwizzle64;
  Array<uint32_t, 4> steps = {1, narrow(map.steps[0]), narrow(map.steps[1]), 1};
  Array<uint32_t, 2> box = {narrow(map.rowBytes), narrow(map.rows)};

  // A window may start anywhere that leaves room for its last tap.
  Array<int, 2> first = {0, 0}, last = {-static_cast<int>(map.reach[0]),
                                        -static_cast<int>(map.reach[1])};
  if (map.rank == 2)
    call(&Driver::mapMatrix, &encoded, kMapOfBytes, 2, address,
         map.sizes.data(), map.strides.data(), box.data(), steps.data(),
         kNoInterleave, swizzle, kPromote128, kZeroFill);
  else
    call(&Driver::mapImages, &encoded, kMapOfBytes, 4, address,
         map.sizes.data(), map.strides.data(), first.data(), last.data(),
         box[0], box[1], steps.data(), kNoInterleave, swizzle, kPromote128,
         kZeroFill);
}
