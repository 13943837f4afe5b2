//===- CudaApi.cpp - The C API of a model for a GPU -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/CudaApi.h"

#include "CChecks.h"
#include "Linux.h"
#include "qkit/Runtime/Cuda/Gpu.h"

using namespace qkit;
using namespace qkit::cuda;

namespace {

/// A list that threads only add to.
struct KnownKernel {
  const char *name;
  LoadedKernel kernel;
  KnownKernel *next;
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
struct qkit_model_session {
  static void *operator new(size_t size) noexcept { return calloc(1, size); }
  static void operator delete(void *memory) { free(memory); }

  Gpu gpu;
  const LibraryModel::Variant *variant = nullptr;
  Module module = nullptr;

  /// The weights are one block, which was allocated on this stream.
  Stream stream = nullptr;
  DevicePointer weights = 0;
  const void **segments = nullptr;
  Atomic<KnownKernel *> kernels;
};

/// Launches each kernel at once. The workspace goes on with the fault records,
/// and then with reserved memory.
struct qkit::cuda::Recording {
  /// Null in a first run, which only finds out how much those need.
  DriverCalls *call;
  qkit_model_session *session;
  Stream stream;
  char *records, *reserved;
  size_t recordBytes, reservedBytes;
};

static Atomic<const char *> lastDriverError;

static qkit_status getStatus(const DriverCalls &call) {
  using enum DriverCalls::Failure;
  switch (call.failure) {
  case None:
    return QKIT_OK;
  case NoDriver:
  case MissingFunction:
  case OldDriver:
    return QKIT_NO_DRIVER;
  case NoDevice:
  case OldDevice:
    return QKIT_UNSUPPORTED_GPU;
  default:
    const char *name = nullptr;
    call.gpu->driver.getErrorName.address(call.result, &name);
    lastDriverError.store(name);
    return call.result == kOutOfMemory ? QKIT_NO_MEMORY : QKIT_GPU_FAILURE;
  }
}

/// Two threads may both load a kernel, which does no harm.
static LoadedKernel findKernel(const Recording &run, const char *name,
                               unsigned threads, unsigned sharedBytes,
                               unsigned flags) {
  KnownKernel *first = run.session->kernels.load();
  for (const KnownKernel *known = first; known; known = known->next)
    if (known->name == name)
      return known->kernel;

  LoadedKernel kernel = run.call->loadKernel(run.session->module, name, threads,
                                             sharedBytes, flags);
  auto *added = static_cast<KnownKernel *>(calloc(1, sizeof(KnownKernel)));
  if (added)
    *added = {name, kernel, first};
  if (!added || run.call->failed() ||
      !run.session->kernels.replace(first, added))
    free(added);
  return kernel;
}

void cuda::qkitCudaBeginStep(Recording *, int64_t) {}

void cuda::qkitCudaEnqueue(Recording *recording, const char *kernel,
                           int64_t blocks, int64_t threads, int32_t sharedBytes,
                           int32_t flags, const uint64_t *arguments,
                           int64_t argumentCount) {
  if (!recording->call || blocks <= 0)
    return;
  DriverCalls &call = *recording->call;
  auto **pointers =
      static_cast<void **>(__builtin_alloca(argumentCount * sizeof(void *)));
  for (int64_t i = 0; i < argumentCount; ++i)
    pointers[i] = const_cast<uint64_t *>(&arguments[i]);
  TensorMap map;
  if ((flags & kHasPixelMap) != 0) {
    call.encode(
        *__builtin_bit_cast(const PixelMap *, arguments[argumentCount - 1]),
        map);
    pointers[argumentCount - 1] = &map;
  }
  auto [function, mostBlocks] =
      findKernel(*recording, kernel, threads, sharedBytes, flags);
  call(&Driver::launchKernel, function,
       blocks < mostBlocks ? blocks : mostBlocks, 1, 1, threads, 1, 1,
       sharedBytes, recording->stream, pointers, nullptr);
}

static void *takeRoom(char *start, size_t &used, size_t bytes) {
  used += bytes;
  return start ? start + (used - bytes) : nullptr;
}

void *cuda::qkitCudaReserve(Recording *recording, int64_t bytes) {
  return takeRoom(recording->reserved, recording->reservedBytes,
                  alignSize(bytes));
}

void *cuda::qkitCudaReserveFaults(Recording *recording, int64_t) {
  return takeRoom(recording->records, recording->recordBytes,
                  sizeof(FaultRecord));
}

static void uploadWeights(DriverCalls &call, qkit_model_session &session) {
  const LibraryModel::Variant &variant = *session.variant;
  auto pad = [](size_t bytes) { return bytes + -bytes % kBufferAlignment; };
  size_t bytes = 1;
  for (size_t i = 0; i < variant.segmentCount; ++i)
    bytes += pad(variant.segmentBytes[i]);
  call(&Driver::allocate, &session.weights, bytes, session.stream);

  DevicePointer next = session.weights;
  for (size_t i = 0; i < variant.segmentCount; ++i) {
    session.segments[i] = __builtin_bit_cast(const void *, next);
    if (variant.segmentBytes[i] > 0)
      call(&Driver::copyIn, next, variant.program.weights[i],
           variant.segmentBytes[i], session.stream);
    next += pad(variant.segmentBytes[i]);
  }
  call(&Driver::waitForStream, session.stream);
}

static qkit_status setUp(qkit_model_session &session, int device) {
  DriverCalls call;
  call.gpu = &session.gpu;
  call.open(device);
  if (call.failed())
    return getStatus(call);
  for (size_t i = qkitLibraryModel.variantCount; i-- > 0;)
    if (!qkitLibraryModel.variants[i].needsHopper || session.gpu.isHopper)
      session.variant = &qkitLibraryModel.variants[i];
  if (!session.variant)
    return QKIT_UNSUPPORTED_GPU;
  session.segments = static_cast<const void **>(
      calloc(session.variant->segmentCount + 1, sizeof(void *)));
  if (!session.segments)
    return QKIT_NO_MEMORY;

  call.enter();
  call(&Driver::loadModule, &session.module, session.variant->ptx, 0, nullptr,
       nullptr);
  call(&Driver::createStream, &session.stream, kNonBlocking);
  uploadWeights(call, session);
  call.leave();
  return getStatus(call);
}

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
qkit_status qkit_model_create(int device, qkit_model_session **session) {
  if (!session)
    return QKIT_BAD_ARGUMENT;
  *session = nullptr;
  if (device < 0)
    return QKIT_BAD_ARGUMENT;
  auto *made = new qkit_model_session;
  qkit_status status = made ? setUp(*made, device) : QKIT_NO_MEMORY;
  if (status == QKIT_OK)
    *session = made;
  else
    qkit_model_destroy(made);
  return status;
}

void qkit_model_destroy(qkit_model_session *session) {
  if (session && session->gpu.context) {
    const Driver &driver = session->gpu.driver;
    DriverCalls call;
    call.gpu = &session->gpu;
    call.enter();
    if (session->weights) {
      driver.free.address(session->weights, session->stream);
      driver.waitForStream.address(session->stream);
    }
    if (session->stream)
      driver.destroyStream.address(session->stream);
    if (session->module)
      driver.unloadModule.address(session->module);
    call.leave();
    driver.releaseContext.address(session->gpu.handle);

    free(static_cast<void *>(session->segments));
    while (KnownKernel *known = session->kernels.load()) {
      session->kernels.store(known->next);
      free(known);
    }
  }
  delete session;
}

const char *qkit_model_target(const qkit_model_session *session) {
  return session ? session->variant->target : "";
}

const char *qkit_model_driver_error() {
  const char *name = lastDriverError.load();
  return name ? name : "";
}

static void callEntry(const qkit_model_session &session, Recording &recording,
                      void *workspace, void *const *buffers,
                      const int64_t *sizes) {
  __builtin_bit_cast(EntryFunction<Recording>, session.variant->program.entry)(
      &recording, session.segments, workspace, buffers, sizes);
}

namespace {

/// Where the parts of a workspace end.
struct WorkspaceLayout {
  WorkspaceLayout(const qkit_model_session &session, const int64_t *sizes)
      : tensors(alignSize(
            sizes[session.variant->program.sizeProgram.workspaceRegister])) {
    void **nowhere = QKIT_ALLOCATE_BUFFERS();
    for (size_t i = 0; i < countPorts(); ++i)
      nowhere[i] = nullptr;
    Recording needs = {};
    callEntry(session, needs, /*workspace=*/nullptr, nowhere, sizes);
    records = tensors + needs.recordBytes;

    // The driver refuses to allocate nothing.
    all = records + needs.reservedBytes + kAlignment;
  }

  size_t tensors, records, all;
};

} // namespace

qkit_status qkit_model_measure(const qkit_model_session *session,
                               const int64_t *const *input_shapes,
                               int64_t *const *output_shapes,
                               size_t *workspace_size) {
  if (!session)
    return QKIT_BAD_ARGUMENT;
  const SizeProgram &program = session->variant->program.sizeProgram;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(program);
  if (qkit_status status = readShapes(program, input_shapes, sizes))
    return status;
  if (workspace_size)
    *workspace_size = WorkspaceLayout(*session, sizes).all;
  return writeShapes(program, sizes, output_shapes);
}

/// Waits for the stream, and returns the first of the faults.
static Fault::Kind awaitFaults(const Recording &run) {
  size_t count = run.recordBytes / sizeof(FaultRecord);
  auto *records = static_cast<FaultRecord *>(__builtin_alloca(run.recordBytes));
  DriverCalls &call = *run.call;
  call(&Driver::copyOut, records, toDevicePointer(run.records), run.recordBytes,
       run.stream);
  call(&Driver::waitForStream, run.stream);
  for (size_t i = 0; i < count && !call.failed(); ++i)
    if (Fault::Kind kind = records[i].decode().kind; kind != Fault::Kind::None)
      return kind;
  return Fault::Kind::None;
}

static qkit_status launch(Recording run, const WorkspaceLayout &layout,
                          void *workspace, void *const *buffers,
                          const int64_t *sizes, bool checks) {
  DriverCalls &call = *run.call;
  bool hasRecords = layout.records > layout.tensors,
       waits = checks && hasRecords;
  if ((waits || !workspace) && call.findCapture(run.stream))
    return QKIT_BAD_ARGUMENT;
  DevicePointer own = 0;
  if (!workspace && !call(&Driver::allocate, &own, layout.all, run.stream))
    return getStatus(call);

  auto *memory = workspace ? static_cast<char *>(workspace)
                           : __builtin_bit_cast(char *, own);
  run.records = memory + layout.tensors;
  run.reserved = memory + layout.records;
  if (hasRecords)
    call(&Driver::fill, toDevicePointer(run.records), 0xFF,
         layout.records - layout.tensors, run.stream);
  callEntry(*run.session, run, memory, buffers, sizes);
  Fault::Kind fault = waits ? awaitFaults(run) : Fault::Kind::None;
  if (own)
    call.gpu->driver.free.address(own, run.stream);
  return call.failed() ? getStatus(call) : toStatus(fault);
}

static qkit_status run(qkit_model_session *session,
                       const int64_t *const *shapes, const qkit_input *inputs,
                       const qkit_output *outputs, qkit_output workspace,
                       void *stream, bool checks) {
  if (!session || !hasBuffers(inputs, outputs))
    return QKIT_BAD_ARGUMENT;
  const SizeProgram &program = session->variant->program.sizeProgram;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(program);
  if (qkit_status status = shapes ? readShapes(program, shapes, sizes)
                                  : deduceShapes(program, inputs, sizes))
    return status;

  WorkspaceLayout layout(*session, sizes);
  void **buffers = QKIT_ALLOCATE_BUFFERS();
  if (qkit_status status =
          takeBuffers(program, sizes, inputs, outputs,
                      {workspace.data, workspace.size}, layout.all, buffers))
    return status;
  DevicePointer addresses = toDevicePointer(workspace.data);
  for (size_t i = 0; i < countPorts(); ++i)
    addresses |= toDevicePointer(buffers[i]);
  if (addresses % kAlignment != 0)
    return QKIT_BAD_ARGUMENT;

  DriverCalls call;
  call.gpu = &session->gpu;
  call.enter();
  qkit_status status = launch({&call, session, static_cast<Stream>(stream)},
                              layout, workspace.data, buffers, sizes, checks);
  call.leave();
  return status;
}

qkit_status qkit_model_run(qkit_model_session *session,
                           const int64_t *const *input_shapes,
                           const qkit_input *inputs, const qkit_output *outputs,
                           void *workspace, size_t workspace_size,
                           void *stream) {
  return run(session, input_shapes, inputs, outputs,
             {workspace, workspace_size}, stream, /*checks=*/true);
}

qkit_status qkit_model_run_unchecked(qkit_model_session *session,
                                     const int64_t *const *input_shapes,
                                     const qkit_input *inputs,
                                     const qkit_output *outputs,
                                     void *workspace, size_t workspace_size,
                                     void *stream) {
  return run(session, input_shapes, inputs, outputs,
             {workspace, workspace_size}, stream, /*checks=*/false);
}
// NOLINTEND(readability-identifier-naming)
