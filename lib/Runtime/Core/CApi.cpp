//===- CApi.cpp - The C API of a compiled model ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Linux.h"

#include "qkit/Runtime/Host.h"
#include "qkit/Runtime/Library.h"
#include "qkit/Runtime/ThreadPool.h"

using namespace qkit;

// NOLINTNEXTLINE(readability-identifier-naming)
struct qkit_model_session {
  static void *operator new(size_t size) noexcept {
    return allocateAligned(size, alignof(ThreadPool));
  }
  static void operator delete(void *memory) { free(memory); }

  ThreadPool pool;
  const LibraryModel::Variant &variant;
  Atomic<void *> idleWorkspace;
};

const qkit_signature *qkit_model_signature() {
  return &qkitLibraryModel.signature;
}

qkit_status qkit_model_create(int threads, qkit_model_session **session) {
  if (!session)
    return QKIT_BAD_ARGUMENT;
  *session = nullptr;
  if (threads < 0 || threads > ThreadPool::kMostThreads)
    return QKIT_BAD_ARGUMENT;
  for (size_t i = 0; i < qkitLibraryModel.variantCount; ++i) {
    const LibraryModel::Variant &variant = qkitLibraryModel.variants[i];
    if (!hostSupports(static_cast<InstructionSet>(variant.instructions)))
      continue;
    *session = new qkit_model_session{
        ThreadPool(threads ? threads : countAllowedCores()), variant};
    return *session ? QKIT_OK : QKIT_NO_MEMORY;
  }
  return QKIT_UNSUPPORTED_CPU;
}

void qkit_model_destroy(qkit_model_session *session) {
  if (session)
    free(session->idleWorkspace.load());
  delete session;
}

const char *qkit_model_target(const qkit_model_session *session) {
  return session ? session->variant.target : "";
}

size_t qkit_model_workspace_size(const qkit_model_session *session) {
  // With room to align it.
  return session ? session->variant.program.getWorkspaceSize(session->pool) +
                       kBufferAlignment
                 : 0;
}

/// Returns the bytes of a port whose free size is `count`, or `SIZE_MAX`.
static size_t countBytes(const qkit_port &port, int64_t count) {
  size_t bytes = port.element_size;
  for (size_t axis = 0; axis < port.rank; ++axis)
    if (__builtin_mul_overflow(
            bytes, port.shape[axis] < 0 ? count : port.shape[axis], &bytes))
      return SIZE_MAX;
  return bytes;
}

static qkit_status checkBuffer(const qkit_port &port, qkit_input buffer,
                               int64_t count) {
  if (count < 0 || buffer.size > INT64_MAX ||
      buffer.size != countBytes(port, count))
    return QKIT_BAD_SIZE;
  bool isAligned =
      reinterpret_cast<uintptr_t>(buffer.data) % port.element_size == 0;
  return buffer.size == 0 || (buffer.data && isAligned) ? QKIT_OK
                                                        : QKIT_BAD_ARGUMENT;
}

/// Fills in the extents that an `EntryFunction` takes.
static qkit_status measureInputs(const qkit_input *inputs, int64_t *extents) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  int64_t &batch = extents[0] = 1;
  bool knowsBatch = false;
  for (size_t i = 0; i < signature.input_count; ++i) {
    const qkit_port &port = signature.inputs[i];
    int64_t &rows = extents[i + 1] = port.rank ? port.shape[0] : 1;
    if (rows < 0) {
      size_t rowBytes = countBytes(port, 1);
      rows = rowBytes ? static_cast<int64_t>(inputs[i].size / rowBytes) : 0;
      if (LibraryModel::Extent extent = qkitLibraryModel.extents[i];
          extent != LibraryModel::Own) {
        int64_t samples = rows - (extent == LibraryModel::BatchAndOne);
        if (samples < 0 || (knowsBatch && samples != batch))
          return QKIT_BAD_SIZE;
        batch = samples;
        knowsBatch = true;
      }
    }
    if (qkit_status status = checkBuffer(port, inputs[i], rows))
      return status;
  }
  return QKIT_OK;
}

static bool overlap(qkit_input a, qkit_input b) {
  auto first = reinterpret_cast<uintptr_t>(a.data),
       second = reinterpret_cast<uintptr_t>(b.data);
  return a.size && b.size && first < second + b.size && second < first + a.size;
}

/// Returns whether `written` overlaps an input, or one of the first outputs.
static bool overlapsAny(qkit_input written, const qkit_input *inputs,
                        const qkit_output *outputs, size_t outputCount) {
  for (size_t i = 0; i < qkitLibraryModel.signature.input_count; ++i)
    if (overlap(written, inputs[i]))
      return true;
  for (size_t i = 0; i < outputCount; ++i)
    if (overlap(written, {outputs[i].data, outputs[i].size}))
      return true;
  return false;
}

static qkit_status checkOutputs(const qkit_input *inputs,
                                const qkit_output *outputs, int64_t batch) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  for (size_t i = 0; i < signature.output_count; ++i) {
    qkit_input output = {outputs[i].data, outputs[i].size};
    if (qkit_status status = checkBuffer(signature.outputs[i], output, batch))
      return status;
    if (overlapsAny(output, inputs, outputs, i))
      return QKIT_BAD_ARGUMENT;
  }
  return QKIT_OK;
}

static qkit_status toStatus(Fault::Kind kind) {
  using enum Fault::Kind;
  switch (kind) {
  case None:
    return QKIT_OK;
  case IndexOutOfRange:
  case IndexOutsideAxis:
    return QKIT_BAD_INDEX;
  case NotFinite:
  case RowTooWide:
    return QKIT_BAD_ROW;
  case NoMemory:
    return QKIT_NO_MEMORY;
  default:
    return QKIT_BAD_BAGS;
  }
}

qkit_status
qkit_model_run(qkit_model_session *session, const qkit_input *inputs,
               const qkit_output *outputs, void *workspace,
               size_t workspace_size) { // NOLINT(readability-identifier-naming)
  const qkit_signature &signature = qkitLibraryModel.signature;
  size_t inputCount = signature.input_count,
         needed = qkit_model_workspace_size(session);
  if (!session || (!inputs && inputCount > 0) || !outputs)
    return QKIT_BAD_ARGUMENT;
  if (workspace && workspace_size < needed)
    return QKIT_SMALL_WORKSPACE;

  auto *extents = static_cast<int64_t *>(
      __builtin_alloca((1 + inputCount) * sizeof(int64_t)));
  if (qkit_status status = measureInputs(inputs, extents))
    return status;
  if (qkit_status status = checkOutputs(inputs, outputs, extents[0]))
    return status;
  if (workspace &&
      overlapsAny({workspace, needed}, inputs, outputs, signature.output_count))
    return QKIT_BAD_ARGUMENT;

  size_t count = inputCount + signature.output_count;
  auto *buffers =
      static_cast<void **>(__builtin_alloca(count * sizeof(void *)));
  for (size_t i = 0; i < count; ++i)
    buffers[i] = i < inputCount ? const_cast<void *>(inputs[i].data)
                                : outputs[i - inputCount].data;

  void *memory =
      workspace ? workspace : session->idleWorkspace.exchange(nullptr);
  if (!memory)
    memory = allocateAligned(needed, kBufferAlignment);
  if (!memory)
    return QKIT_NO_MEMORY;
  size_t padding = -reinterpret_cast<uintptr_t>(memory) % kBufferAlignment;
  CpuProgram::Outcome outcome = session->variant.program.run(
      session->pool, static_cast<char *>(memory) + padding, buffers, extents,
      /*stepSeconds=*/nullptr);
  if (!workspace)
    free(session->idleWorkspace.exchange(memory));
  return toStatus(outcome.fault.kind);
}

const char *qkit_model_describe(qkit_status status) {
  switch (status) {
  case QKIT_OK:
    return "no error";
  case QKIT_NO_MEMORY:
    return "not enough memory";
  case QKIT_UNSUPPORTED_CPU:
    return "the model has no target that this CPU can run";
  case QKIT_BAD_ARGUMENT:
    return "a pointer is null or misaligned, an output or the workspace "
           "overlaps another buffer, or the thread count is not from 0 to 1024";
  case QKIT_BAD_SIZE:
    return "the size of an input or output does not suit its shape";
  case QKIT_SMALL_WORKSPACE:
    return "the workspace is too small";
  case QKIT_BAD_INDEX:
    return "an index is outside its table";
  case QKIT_BAD_BAGS:
    return "lengths, offsets or weights do not match their indices";
  case QKIT_BAD_ROW:
    return "a row to quantize is not finite, or its range is too wide";
  }
  return "unknown status";
}
