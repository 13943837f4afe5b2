//===- Executor.cpp - A compiled model on the GPU -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/Cuda/Executor.h"

#include <algorithm>
#include <optional>
#include <utility>

using namespace qkit;
using namespace qkit::cuda;

/// What one call needs for itself. It stays for a later one.
struct Executor::Slot {
  Memory workspace, arena;
  /// The host's copy of the start of the arena.
  Memory staging;
  size_t workspaceBytes = 0, arenaBytes = 0, stagingBytes = 0;
  LaunchGraph graph;
  /// Marks the end of a call that did not wait.
  Owned<Event> done;
  bool isBusy = false;
};

/// One call. It lays out its slot's arena as
///
///     host inputs | fault records | host results | stand-ins | reserved
///
/// so that the first two parts are one upload, and the second and third one
/// download. Records that no one will check come after the host results. A
/// stand-in is an aligned copy of a device buffer that is not.
class Executor::Run {
public:
  Run(Executor &executor, Slot &slot, Calls &call, const Request &request)
      : executor(executor), slot(slot), call(call), request(request),
        buffers(request.inputs.begin(), request.inputs.end()) {
    buffers.insert(buffers.end(), request.results.begin(),
                   request.results.end());
    offsets.resize(buffers.size());
  }
  Outcome execute();

  /// Queues the kernels one by one, and uses no memory of the host.
  void capture();

private:
  bool isInput(size_t buffer) const { return buffer < request.inputs.size(); }
  Recording record(std::byte *arena) const;
  void layOut(const Recording &needs);
  void prepareSlot();
  void clearRecords();
  void copyStandIns(bool ofInputs);
  void upload();
  Outcome download(const Recording &recording);

  Executor &executor;
  Slot &slot;
  Calls &call;
  const Request &request;
  std::vector<Buffer> buffers;
  /// For each buffer, its place in the arena if it has one.
  std::vector<std::optional<size_t>> offsets;
  size_t inputsEnd = 0, uploadEnd = 0, stagingEnd = 0, recordsBegin = 0,
         recordsBytes = 0, reservedBegin = 0, arenaEnd = 0;
};

/// Without an `arena`, this only learns what the entry needs there.
Recording Executor::Run::record(std::byte *arena) const {
  Recording recording;
  if (arena)
    recording = {arena + recordsBegin, arena + reservedBegin};
  std::vector<void *> addresses(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i)
    addresses[i] = offsets[i] ? arena + *offsets[i] : buffers[i].data;
  executor.entry(&recording, executor.weightAddresses.data(),
                 slot.workspace.get(), addresses.data(), request.sizes);
  return recording;
}

void Executor::Run::layOut(const Recording &needs) {
  auto place = [&](auto isChosen) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (offsets[i] || !isChosen(i))
        continue;
      offsets[i] = arenaEnd;
      arenaEnd += alignSize(buffers[i].bytes);
    }
    return arenaEnd;
  };
  recordsBytes = needs.recordSteps.size() * sizeof(FaultRecord);
  recordsBegin = inputsEnd =
      place([&](size_t i) { return isInput(i) && !buffers[i].isOnDevice; });
  uploadEnd = arenaEnd += request.checks ? recordsBytes : 0;
  stagingEnd = place([&](size_t i) { return !buffers[i].isOnDevice; });
  if (!request.checks)
    recordsBegin = std::exchange(arenaEnd, arenaEnd + recordsBytes);
  reservedBegin = place([&](size_t i) {
    return toDevicePointer(buffers[i].data) % kAlignment != 0;
  });
  arenaEnd += needs.reservedBytes;
}

void Executor::Run::prepareSlot() {
  if (!slot.done)
    slot.done = call.createEvent(kEventDisableTiming);
  // The last call may have been on another stream, and may still be reading the
  // staging memory.
  if (slot.isBusy && uploadEnd > 0)
    call(&Driver::waitForEvent, slot.done.get());
  else if (slot.isBusy)
    call(&Driver::orderAfterEvent, request.stream, slot.done.get(), 0);

  auto grow = [&](Memory &memory, size_t &size, size_t needed, bool isPinned) {
    if (size >= needed && (memory || isPinned))
      return;
    // Sizes vary, so leave them some room, and free the old first.
    size = memory ? needed + needed / 4 : needed;
    memory = nullptr;
    memory = isPinned ? call.allocatePinned(size)
                      : call.allocate(size, request.stream);
  };
  grow(slot.workspace, slot.workspaceBytes, request.workspaceBytes, false);
  grow(slot.arena, slot.arenaBytes, arenaEnd, false);
  grow(slot.staging, slot.stagingBytes, stagingEnd, true);
}

/// Kernels read the records too.
void Executor::Run::clearRecords() {
  if (request.checks)
    std::fill_n(slot.staging.get() + recordsBegin, recordsBytes,
                std::byte{0xFF});
  else if (recordsBytes > 0)
    call(&Driver::fill, toDevicePointer(slot.arena.get() + recordsBegin), 0xFF,
         recordsBytes, request.stream);
}

void Executor::Run::copyStandIns(bool ofInputs) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    auto [data, bytes, isOnDevice] = buffers[i];
    if (!isOnDevice || !offsets[i] || bytes == 0 || isInput(i) != ofInputs)
      continue;
    DevicePointer own = toDevicePointer(slot.arena.get() + *offsets[i]);
    DevicePointer other = toDevicePointer(data);
    call(&Driver::copyWithin, ofInputs ? own : other, ofInputs ? other : own,
         bytes, request.stream);
  }
}

void Executor::Run::upload() {
  std::byte *staging = slot.staging.get();
  for (size_t i = 0; isInput(i); ++i)
    if (!buffers[i].isOnDevice)
      std::copy_n(buffers[i].data, buffers[i].bytes, staging + *offsets[i]);
  clearRecords();
  if (uploadEnd > 0)
    call(&Driver::copyIn, toDevicePointer(slot.arena.get()), staging, uploadEnd,
         request.stream);
}

Executor::Outcome Executor::Run::download(const Recording &recording) {
  std::byte *staging = slot.staging.get();
  call(&Driver::copyOut, staging + inputsEnd,
       toDevicePointer(slot.arena.get() + inputsEnd), stagingEnd - inputsEnd,
       request.stream);
  if (!call(&Driver::waitForStream, request.stream))
    return {};

  const auto *records =
      reinterpret_cast<const FaultRecord *>(staging + inputsEnd);
  for (size_t i = 0; request.checks && i < recording.recordSteps.size(); ++i)
    if (Fault fault = records[i].decode(); fault.kind != Fault::Kind::None)
      return {fault, recording.recordSteps[i]};
  for (size_t i = request.inputs.size(); i < buffers.size(); ++i)
    if (!buffers[i].isOnDevice)
      std::copy_n(staging + *offsets[i], buffers[i].bytes, buffers[i].data);
  return {};
}

Executor::Outcome Executor::Run::execute() {
  layOut(record(/*arena=*/nullptr));
  prepareSlot();
  if (call.failed())
    return {};
  Recording recording = record(slot.arena.get());

  upload();
  copyStandIns(/*ofInputs=*/true);
  Module module = executor.module.get();
  if (request.stepSeconds)
    timeLaunches(call, module, recording.launches, request.stream,
                 request.stepSeconds);
  else
    slot.graph.launch(call, module, std::move(recording.launches),
                      request.stream);
  copyStandIns(/*ofInputs=*/false);

  slot.isBusy = stagingEnd == inputsEnd;
  if (!slot.isBusy)
    return download(recording);
  call(&Driver::recordEvent, slot.done.get(), request.stream);
  call(&Driver::orderAfterEvent, executor.device->tail, slot.done.get(), 0);
  return {};
}

void Executor::Run::capture() {
  Recording needs = record(/*arena=*/nullptr);
  if (!std::ranges::all_of(buffers, &Buffer::isOnDevice))
    return call.refuse("a run can be captured in a graph only with all its "
                       "arrays on the GPU");
  if (request.checks && !needs.recordSteps.empty())
    return call.refuse(
        "this model checks its indices or rows, which a run that is captured "
        "in "
        "a graph cannot report; pass check=False to capture it without");
  layOut(needs);
  prepareSlot();
  if (call.failed())
    return;
  clearRecords();
  copyStandIns(/*ofInputs=*/true);
  Recording recording = record(slot.arena.get());
  launchEach(call, executor.module.get(), recording.launches, request.stream);
  copyStandIns(/*ofInputs=*/false);
}

Executor::Executor(Calls &call, EntryFunction<Recording> entry, const char *ptx,
                   std::vector<Memory> weights)
    : device(call.getDevice()), entry(entry), module(call.loadModule(ptx)),
      weights(std::move(weights)) {
  for (const Memory &segment : this->weights)
    weightAddresses.push_back(segment.get());
}

Executor::~Executor() = default;

/// The graph gets a slot of its own, and may outlive the executor.
void Executor::capture(Calls &call, const Request &request) {
  struct Kept {
    Owned<Module> module;
    std::vector<Memory> weights;
    Slot slot;
  };
  auto kept = std::make_shared<Kept>(Kept{module, weights, {}});
  Run(*this, kept->slot, call, request).capture();
  if (call.failed())
    Calls(device).noteUse(request.stream, kept);
  else
    call.noteUse(request.stream, kept);
}

Executor::Outcome Executor::run(Calls &call, const Request &request) {
  if (call.findCapture(request.stream)) {
    capture(call, request);
    return {};
  }

  std::unique_ptr<Slot> slot;
  if (std::scoped_lock lock(mutex); !idleSlots.empty()) {
    slot = std::move(idleSlots.back());
    idleSlots.pop_back();
  } else {
    slot = std::make_unique<Slot>();
  }
  Outcome outcome = Run(*this, *slot, call, request).execute();
  // After a failure the slot may be half made, so it is dropped. Some of the
  // work may have been queued all the same.
  if (call.failed()) {
    Calls(device).order(request.stream, device->tail);
    return outcome;
  }
  std::scoped_lock lock(mutex);
  idleSlots.push_back(std::move(slot));
  return outcome;
}
