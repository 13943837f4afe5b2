//===- Control.cpp - What tests can ask of the emulator -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Control.h"

#include "Driver.h"

#include <utility>

using namespace emulator;

namespace {
/// The driver, locked for as long as this lives.
struct LockedDriver {
  Driver *operator->() const { return &Driver::get(); }
  std::unique_lock<std::mutex> lock = Driver::lock();
};
} // namespace

void emulatorReset() {
  LockedDriver driver;
  for (auto &[handle, context] : driver->contexts)
    context->abandonWork();
  Driver::get() = {};
}

void emulatorRestoreDefaults() {
  LockedDriver driver;
  driver->controls = {};
  for (auto &[handle, context] : driver->contexts)
    context->fault.reset();
}

const char *emulatorGetCalls() {
  thread_local std::string text;
  text.clear();
  LockedDriver driver;
  for (const std::string &call : driver->controls.calls)
    text += call + "\n";
  return text.c_str();
}

void emulatorClearCalls() { LockedDriver()->controls.calls.clear(); }

int64_t emulatorCountLive(const char *kind) {
  LockedDriver driver;
  std::map<std::string_view, uint64_t> counts = {
      {"context", 0},
      {"current_context", driver->getContextStack().size()},
      {"device_memory", 0},
      {"device_bytes", 0},
      {"host_memory", 0},
      {"module", driver->modules.size()},
      {"graph", driver->graphs.size()},
      {"graph_exec", driver->executableGraphs.size()},
      {"stream", driver->streams.size()},
      {"event", driver->events.size()},
      {"queued_work", 0}};
  std::vector<ContextRef> contexts = driver->leakyContexts;
  for (auto &[handle, context] : driver->contexts)
    contexts.push_back(context);
  for (const ContextRef &context : contexts) {
    const DeviceMemory &memory = context->memory;
    counts["context"] += context->retainCount;
    counts["device_memory"] +=
        memory.countAllocations(Allocation::Kind::Device);
    counts["device_bytes"] += memory.countDeviceBytes();
    counts["host_memory"] += memory.countAllocations(Allocation::Kind::Pinned);
    counts["queued_work"] += context->queue.size();
  }
  auto found = counts.find(kind);
  return found == counts.end() ? -1 : static_cast<int64_t>(found->second);
}

void emulatorFailCall(const char *name, int skip, int code) {
  LockedDriver driver;
  driver->controls.failingName = name ? name : "";
  driver->controls.callsBeforeFailure = skip;
  driver->controls.failure = static_cast<CUresult>(code);
}

int emulatorIsFailurePending() {
  return LockedDriver()->controls.failure != CUDA_SUCCESS;
}

void emulatorSetDeviceCount(int count) {
  LockedDriver()->controls.deviceCount = count;
}

void emulatorSetComputeCapability(int major, int minor) {
  LockedDriver driver;
  driver->controls.majorCapability = major;
  driver->controls.minorCapability = minor;
}

void emulatorSetDriverVersion(int version) {
  LockedDriver()->controls.driverVersion = version;
}

void emulatorSetMemorySize(uint64_t bytes) {
  LockedDriver()->controls.memorySize = bytes;
}

void emulatorSetMultiprocessors(int count) {
  LockedDriver()->controls.multiprocessors = count;
}

void emulatorStartCounting() { LockedDriver()->controls.counts.emplace(); }

const char *emulatorStopCounting() {
  thread_local std::string text;
  text.clear();
  if (auto all = std::exchange(LockedDriver()->controls.counts, std::nullopt))
    for (const auto &[kernel, counts] : *all)
      text += kernel + " " + counts.describe() + "\n";
  return text.c_str();
}

const char *emulatorGetLastModule() {
  thread_local std::string text;
  text = LockedDriver()->controls.lastModule;
  return text.c_str();
}

const char *emulatorGetDiagnostic() {
  thread_local std::string text;
  text = LockedDriver()->controls.diagnostic;
  return text.c_str();
}
