//===- Driver.h - The state behind the driver API ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_TEST_EMULATOR_DRIVER_H
#define QKIT_TEST_EMULATOR_DRIVER_H

#include "Context.h"
#include "Counters.h"
#include "Launch.h"

#include <bit>
#include <mutex>

namespace emulator {

using ContextRef = std::shared_ptr<Context>;

/// Returns a number that no handle has had, so that a stale one is noticed.
uintptr_t makeHandleValue();

/// The live objects of one kind. A handle is a number, and points at nothing.
template <typename Handle, typename Object>
class HandleTable {
public:
  struct Entry {
    Object object;
    /// Null for what belongs to no context.
    ContextRef context;
  };

  explicit HandleTable(const char *kind) : kind(kind) {}

  Handle add(Object object, ContextRef context = nullptr) {
    auto handle = std::bit_cast<Handle>(makeHandleValue());
    entries.emplace(handle, Entry{std::move(object), std::move(context)});
    return handle;
  }

  /// Fails unless the object is alive, and in `context` if one is given.
  Object &get(Handle handle, const Context *context = nullptr) {
    auto found = entries.find(handle);
    if (found == entries.end())
      fail(CUDA_ERROR_INVALID_HANDLE, "the ", kind, " is not alive");
    const ContextRef &owner = found->second.context;
    if (owner && owner->retainCount == 0)
      fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the ", kind,
           "'s context was released");
    if (context && owner.get() != context)
      fail(CUDA_ERROR_INVALID_HANDLE, "the ", kind,
           " belongs to another context");
    return found->second.object;
  }

  void remove(Handle handle) {
    get(handle);
    entries.erase(handle);
  }

  size_t size() const { return entries.size(); }

private:
  const char *kind;
  std::map<Handle, Entry> entries;
};

struct LoadedModule {
  std::shared_ptr<Module> module;
  std::map<std::string, CUfunction> functions;
};

struct Event {
  bool hasTiming;
  WorkRef record;
};

struct GraphNode {
  CUgraphNode handle;
  CUfunction function;
  std::shared_ptr<const Launch> launch;
  /// Indices of other nodes.
  std::set<size_t> dependencies;
  /// Whether the edge from one of them is programmatic.
  bool startsEarly = false;

  /// What a captured copy does in place of a launch.
  std::optional<Work> copy;
};

using Graph = std::vector<GraphNode>;

struct ExecutableGraph {
  CUgraph source;
  Graph nodes;
  WorkRef lastLaunch;
  std::vector<std::shared_ptr<void>> userObjects;
};

/// What tests set and read through Control.h.
struct Controls {
  int getCapability() const { return 10 * majorCapability + minorCapability; }

  /// The most that a block can have, if its function asks.
  uint64_t getSharedLimit() const {
    int capability = getCapability();
    if (capability == 90)
      return 227 * 1024;
    return (capability == 80 || capability == 87 ? 163 : 99) * 1024;
  }

  int deviceCount = 1;
  int majorCapability = 9, minorCapability = 0;
  int driverVersion = 12090;
  uint64_t memorySize = uint64_t(16) << 30;

  /// If set, each holds as many blocks as a real one would.
  std::optional<int> multiprocessors;
  /// By kernel, while a test counts.
  std::optional<std::map<std::string, Counts>> counts;
  std::string failingName;
  int callsBeforeFailure = 0;
  CUresult failure = CUDA_SUCCESS;

  std::vector<std::string> calls;
  std::string diagnostic, lastModule;
};

struct Driver {
  /// The one driver, which a thread may touch only while it holds the lock.
  static Driver &get();
  static std::unique_lock<std::mutex> lock();

  void checkDevice(CUdevice device) const;
  std::vector<CUcontext> &getContextStack();

  /// Returns the current context, even after a fault.
  const ContextRef &getContextForCleanup();
  /// Returns the current context, or throws its fault.
  const ContextRef &getContext();
  void checkForFault() { getContext(); }

  /// Looks in the current context, and knows the default streams.
  Stream &findStream(CUstream handle);

  /// The same for a call that cannot be captured, and so ruins a capture.
  Stream &getStream(CUstream handle);

  /// Adds a node to the graph that the stream is capturing, or else queues its
  /// work.
  void submitOrCapture(CUstream handle, Work work, GraphNode node = {});

  /// Ruins all captures, and fails if there is any. A thread in the relaxed
  /// mode may make calls that are only `potentially` unsafe.
  void refuseDuringCapture(bool potentially);

  CUstreamCaptureMode &getCaptureMode();

  void report(const std::string &diagnostic);

  Controls controls;
  bool isInitialized = false;
  /// A primary context keeps its handle when it is released and retained anew.
  std::map<CUdevice, CUcontext> primaryHandles;
  std::map<CUcontext, ContextRef> contexts;
  /// Released contexts that still held memory.
  std::vector<ContextRef> leakyContexts;
  std::map<uint64_t, std::vector<CUcontext>> contextStacks;
  HandleTable<CUmodule, LoadedModule> modules{"module"};
  HandleTable<CUfunction, Function> functions{"function"};
  HandleTable<CUstream, Stream> streams{"stream"};
  HandleTable<CUevent, Event> events{"event"};
  HandleTable<CUgraph, Graph> graphs{"graph"};
  HandleTable<CUuserObject, std::shared_ptr<void>> userObjects{"user object"};
  std::map<CUgraph, std::vector<std::shared_ptr<void>>> objectsOfGraphs;
  std::set<Stream *> capturingStreams;
  std::map<uint64_t, CUstreamCaptureMode> captureModes;
  HandleTable<CUgraphExec, ExecutableGraph> executableGraphs{
      "executable graph"};
};

/// A call, as the log shows it.
struct Call {
  const char *name;
  std::optional<uint64_t> bytes;
  std::optional<CUstream> stream;
  bool needsInit = true;
};

/// Runs the body of an API function: locks, logs, injects the planned failure,
/// and turns an Error into its code.
CUresult serve(const Call &call, const std::function<void(Driver &)> &body);

inline void checkArgument(bool isValid, const char *complaint) {
  if (!isValid)
    fail(CUDA_ERROR_INVALID_VALUE, complaint);
}

/// Returns where a call should put its result.
template <typename Value>
Value &getOutput(Value *pointer) {
  checkArgument(pointer, "the pointer to the result is null");
  return *pointer;
}

} // namespace emulator

#endif // QKIT_TEST_EMULATOR_DRIVER_H
