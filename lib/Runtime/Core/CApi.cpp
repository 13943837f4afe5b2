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
        ThreadPool(threads ? threads : countAvailableCores()), variant};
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

/// The registers of a session's size program, on the caller's stack.
#define QKIT_ALLOCATE_SIZES(session)                                           \
  (static_cast<int64_t *>(                                                     \
      __builtin_alloca((session)->variant.program.sizeProgram.registerCount *  \
                       sizeof(int64_t))))

static size_t getWorkspaceSize(const qkit_model_session *session,
                               const int64_t *sizes) {
  // With room to align it.
  return session->variant.program.getWorkspaceSize(session->pool, sizes) +
         kBufferAlignment;
}

size_t qkit_model_workspace_size(const qkit_model_session *session) {
  if (!session || session->variant.fixedWorkspace == 0)
    return 0;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session);
  sizes[session->variant.program.sizeProgram.workspaceRegister] =
      session->variant.fixedWorkspace;
  return getWorkspaceSize(session, sizes);
}

/// Runs the size program on the inputs' shapes.
static qkit_status readShapes(const qkit_model_session *session,
                              const int64_t *const *shapes, int64_t *sizes) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  int64_t *next = sizes + 1;
  for (size_t i = 0; i < signature.input_count; ++i) {
    const qkit_port &port = signature.inputs[i];
    if (!shapes || (port.rank > 0 && !shapes[i]))
      return QKIT_BAD_ARGUMENT;
    for (size_t axis = 0; axis < port.rank; ++axis) {
      int64_t size = *next++ = shapes[i][axis];
      if (size < 0 || (port.shape[axis] >= 0 && size != port.shape[axis]))
        return QKIT_BAD_SIZE;
    }
  }
  return session->variant.program.sizeProgram.run(sizes) ? QKIT_OK
                                                         : QKIT_BAD_SIZE;
}

/// Does the same for the shapes that the inputs' bytes imply.
static qkit_status deduceShapes(const qkit_model_session *session,
                                const qkit_input *inputs, int64_t *sizes) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  int64_t *next = sizes + 1;
  for (size_t i = 0; i < signature.input_count; ++i) {
    const qkit_port &port = signature.inputs[i];
    if (!deduceShape(port, inputs[i].size, next))
      return QKIT_BAD_SIZE;
    next += port.rank;
  }
  return session->variant.program.sizeProgram.run(sizes) ? QKIT_OK
                                                         : QKIT_BAD_SIZE;
}

namespace {
/// Walks the dimensions of ports, as the size program has left them.
class ShapeReader {
public:
  static ShapeReader ofInputs(const int64_t *sizes) {
    return {sizes + 1, true};
  }
  static ShapeReader ofOutputs(const qkit_model_session *session,
                               const int64_t *sizes) {
    return {sizes + session->variant.program.sizeProgram.workspaceRegister + 1,
            false};
  }

  int64_t read(int64_t stated) {
    return hasAll || stated < 0 ? *next++ : stated;
  }

  qkit_status check(const qkit_port &port, qkit_input buffer) {
    size_t bytes = port.element_size;
    for (size_t axis = 0; axis < port.rank; ++axis)
      if (__builtin_mul_overflow(bytes, read(port.shape[axis]), &bytes))
        return QKIT_BAD_SIZE;
    if (buffer.size > INT64_MAX || buffer.size != bytes)
      return QKIT_BAD_SIZE;
    bool isAligned =
        reinterpret_cast<uintptr_t>(buffer.data) % port.element_size == 0;
    return buffer.size == 0 || (buffer.data && isAligned) ? QKIT_OK
                                                          : QKIT_BAD_ARGUMENT;
  }

private:
  ShapeReader(const int64_t *next, bool hasAll) : next(next), hasAll(hasAll) {}

  const int64_t *next;
  bool hasAll;
};
} // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
qkit_status qkit_model_measure(const qkit_model_session *session,
                               const int64_t *const *input_shapes,
                               int64_t *const *output_shapes,
                               size_t *workspace_size) {
  if (!session)
    return QKIT_BAD_ARGUMENT;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session);
  if (qkit_status status = readShapes(session, input_shapes, sizes))
    return status;
  const qkit_signature &signature = qkitLibraryModel.signature;
  ShapeReader reader = ShapeReader::ofOutputs(session, sizes);
  for (size_t i = 0; output_shapes && i < signature.output_count; ++i) {
    const qkit_port &port = signature.outputs[i];
    if (port.rank > 0 && !output_shapes[i])
      return QKIT_BAD_ARGUMENT;
    for (size_t axis = 0; axis < port.rank; ++axis)
      output_shapes[i][axis] = reader.read(port.shape[axis]);
  }
  if (workspace_size)
    *workspace_size = getWorkspaceSize(session, sizes);
  return QKIT_OK;
}
// NOLINTEND(readability-identifier-naming)

static bool overlap(qkit_input a, qkit_input b) {
  auto first = reinterpret_cast<uintptr_t>(a.data),
       second = reinterpret_cast<uintptr_t>(b.data);
  return a.size && b.size && first < second + b.size && second < first + a.size;
}

/// Returns whether that output may start with that input, and does.
static bool growsInPlace(size_t input, size_t output, const qkit_input *inputs,
                         const void *start) {
  for (size_t i = 0; i < qkitLibraryModel.tieCount; ++i)
    if (const LibraryModel::Tie &tie = qkitLibraryModel.ties[i];
        tie.appends && tie.input == input && tie.output == output)
      return inputs[input].data == start;
  return false;
}

/// Returns whether `written` overlaps an input, or one of the outputs before
/// it.
static bool overlapsAny(qkit_input written, const qkit_input *inputs,
                        const qkit_output *outputs, size_t outputCount) {
  for (size_t i = 0; i < qkitLibraryModel.signature.input_count; ++i)
    if (overlap(written, inputs[i]) &&
        !growsInPlace(i, outputCount, inputs, written.data))
      return true;
  for (size_t i = 0; i < outputCount; ++i)
    if (overlap(written, {outputs[i].data, outputs[i].size}))
      return true;
  return false;
}

static qkit_status checkBuffers(const qkit_model_session *session,
                                const int64_t *sizes, const qkit_input *inputs,
                                const qkit_output *outputs) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  ShapeReader reader = ShapeReader::ofInputs(sizes);
  for (size_t i = 0; i < signature.input_count; ++i)
    if (qkit_status status = reader.check(signature.inputs[i], inputs[i]))
      return status;
  reader = ShapeReader::ofOutputs(session, sizes);
  for (size_t i = 0; i < signature.output_count; ++i) {
    qkit_input output = {outputs[i].data, outputs[i].size};
    if (qkit_status status = reader.check(signature.outputs[i], output))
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

/// Returns the session's idle block if it has room for `bytes`, or a new one. A
/// block's first word is its room, which starts on the next aligned address.
static char *takeBlock(qkit_model_session *session, size_t bytes) {
  auto *block = static_cast<size_t *>(session->idleWorkspace.exchange(nullptr));
  if (!block || *block < bytes) {
    free(block);
    block = static_cast<size_t *>(
        allocateAligned(kBufferAlignment + bytes, kBufferAlignment));
    if (block)
      *block = bytes;
  }
  return reinterpret_cast<char *>(block);
}

static qkit_status run(qkit_model_session *session, const int64_t *sizes,
                       const qkit_input *inputs, const qkit_output *outputs,
                       void *workspace, size_t workspaceSize) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  size_t needed = getWorkspaceSize(session, sizes);
  if (workspace && workspaceSize < needed)
    return QKIT_SMALL_WORKSPACE;
  if (qkit_status status = checkBuffers(session, sizes, inputs, outputs))
    return status;
  if (workspace &&
      overlapsAny({workspace, needed}, inputs, outputs, signature.output_count))
    return QKIT_BAD_ARGUMENT;

  size_t inputCount = signature.input_count,
         count = inputCount + signature.output_count;
  auto *buffers =
      static_cast<void **>(__builtin_alloca(count * sizeof(void *)));
  for (size_t i = 0; i < count; ++i)
    buffers[i] = i < inputCount ? const_cast<void *>(inputs[i].data)
                                : outputs[i - inputCount].data;

  char *block = workspace ? nullptr : takeBlock(session, needed);
  if (!workspace && !block)
    return QKIT_NO_MEMORY;
  char *memory =
      block ? block + kBufferAlignment
            : static_cast<char *>(workspace) +
                  -reinterpret_cast<uintptr_t>(workspace) % kBufferAlignment;
  CpuProgram::Outcome outcome = session->variant.program.run(
      session->pool, memory, buffers, sizes, /*stepSeconds=*/nullptr);
  if (block)
    free(session->idleWorkspace.exchange(block));
  return toStatus(outcome.fault.kind);
}

static bool hasArguments(const qkit_model_session *session,
                         const qkit_input *inputs, const qkit_output *outputs) {
  return session && outputs &&
         (inputs || qkitLibraryModel.signature.input_count == 0);
}

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
qkit_status qkit_model_run(qkit_model_session *session,
                           const qkit_input *inputs, const qkit_output *outputs,
                           void *workspace, size_t workspace_size) {
  if (!hasArguments(session, inputs, outputs))
    return QKIT_BAD_ARGUMENT;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session);
  if (qkit_status status = deduceShapes(session, inputs, sizes))
    return status;
  return run(session, sizes, inputs, outputs, workspace, workspace_size);
}

qkit_status qkit_model_run_shapes(qkit_model_session *session,
                                  const int64_t *const *input_shapes,
                                  const qkit_input *inputs,
                                  const qkit_output *outputs, void *workspace,
                                  size_t workspace_size) {
  if (!hasArguments(session, inputs, outputs))
    return QKIT_BAD_ARGUMENT;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session);
  if (qkit_status status = readShapes(session, input_shapes, sizes))
    return status;
  return run(session, sizes, inputs, outputs, workspace, workspace_size);
}
// NOLINTEND(readability-identifier-naming)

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
