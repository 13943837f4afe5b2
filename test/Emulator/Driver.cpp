//===- Driver.cpp - The state behind the driver API -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <algorithm>
#include <cstdio>
#include <utility>

using namespace emulator;

namespace {
/// A context's fault, which is not the doing of the call that returns it.
struct StickyError : Error {
  explicit StickyError(const Error &fault) : Error(fault) {}
};
} // namespace

uintptr_t emulator::makeHandleValue() {
  static uintptr_t last = 0x1000;
  return last += 16;
}

/// Unlike the system's identifier, this one is not reused when a thread ends.
static uint64_t getThreadNumber() {
  static uint64_t count = 0;
  thread_local uint64_t number = count++;
  return number;
}

Driver &Driver::get() {
  // Never destroyed: clients free resources from their own static destructors.
  static auto *driver = new Driver;
  return *driver;
}

std::unique_lock<std::mutex> Driver::lock() {
  static auto *mutex = new std::mutex;
  return std::unique_lock(*mutex);
}

void Driver::checkDevice(CUdevice device) const {
  if (device < 0 || device >= controls.deviceCount)
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device);
}

std::vector<CUcontext> &Driver::getContextStack() {
  return contextStacks[getThreadNumber()];
}

const ContextRef &Driver::getContextForCleanup() {
  if (getContextStack().empty())
    fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  auto found = contexts.find(getContextStack().back());
  if (found == contexts.end())
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context was released");
  return found->second;
}

const ContextRef &Driver::getContext() {
  const ContextRef &context = getContextForCleanup();
  if (context->fault)
    throw StickyError(*context->fault);
  return context;
}

Stream &Driver::findStream(CUstream handle) {
  Context &context = *getContext();
  if (!handle || handle == CU_STREAM_LEGACY)
    return context.legacyStream;
  if (handle == CU_STREAM_PER_THREAD)
    return context.threadStreams[getThreadNumber()];
  return streams.get(handle, &context);
}

Stream &Driver::getStream(CUstream handle) {
  Stream &stream = findStream(handle);
  if (stream.capture) {
    stream.isCaptureRuined = true;
    fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
  }
  return stream;
}

void Driver::submitOrCapture(CUstream handle, Work work, GraphNode node) {
  Stream &stream = findStream(handle);
  if (!stream.capture) {
    getContext()->submit(stream, std::move(work));
    return;
  }
  Graph &graph = graphs.get(stream.capture);
  if (!node.launch)
    node.copy = std::move(work);
  if (!graph.empty())
    node.dependencies.insert(graph.size() - 1);
  graph.push_back(std::move(node));
}

CUstreamCaptureMode &Driver::getCaptureMode() {
  return captureModes[getThreadNumber()];
}

void Driver::refuseDuringCapture(bool potentially) {
  if (capturingStreams.empty() ||
      (potentially && getCaptureMode() == CU_STREAM_CAPTURE_MODE_RELAXED))
    return;
  for (Stream *stream : capturingStreams)
    stream->isCaptureRuined = true;
  fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "some stream is capturing");
}

/// Returns whether a call may wait or allocate, which a capture forbids.
static bool isPotentiallyUnsafe(std::string_view name) {
  return std::ranges::any_of(
             std::array{"cuMemAlloc", "cuMemFree", "cuModule",
                        "cuGraphInstantiate"},
             [&](const char *start) { return name.starts_with(start); }) ||
         name.ends_with("Synchronize");
}

void Driver::report(const std::string &diagnostic) {
  // Every call repeats a fault, but once is enough to print it.
  if (diagnostic != controls.diagnostic)
    std::fprintf(stderr, "emulated CUDA: %s\n", diagnostic.c_str());
  controls.diagnostic = diagnostic;
}

static void logCall(Controls &controls, const Call &call) {
  if (controls.calls.size() >= 1000000)
    return;
  std::string &line = controls.calls.emplace_back(call.name);
  if (call.bytes)
    line += " bytes=" + std::to_string(*call.bytes);
  if (call.stream)
    line +=
        " stream=" + std::to_string(reinterpret_cast<uintptr_t>(*call.stream));
}

static bool isFailureDue(Controls &controls, const Call &call) {
  return controls.failure != CUDA_SUCCESS &&
         (controls.failingName.empty() || controls.failingName == call.name) &&
         controls.callsBeforeFailure-- <= 0;
}

CUresult emulator::serve(const Call &call,
                         const std::function<void(Driver &)> &body) {
  std::unique_lock lock = Driver::lock();
  Driver &driver = Driver::get();
  logCall(driver.controls, call);
  if (isFailureDue(driver.controls, call))
    return std::exchange(driver.controls.failure, CUDA_SUCCESS);
  try {
    if (call.needsInit && !driver.isInitialized)
      fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    if (isPotentiallyUnsafe(call.name))
      driver.refuseDuringCapture(/*potentially=*/true);
    body(driver);
    return CUDA_SUCCESS;
  } catch (const StickyError &error) {
    driver.report(error.what());
    return error.code;
  } catch (const Error &error) {
    driver.report(std::string(call.name) + ": " + error.what());
    return error.code;
  } catch (const std::bad_alloc &) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}
