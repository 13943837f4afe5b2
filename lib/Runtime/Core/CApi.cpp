//===- CApi.cpp - The C API of a compiled model ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Runtime/CApi.h"

#include "CChecks.h"
#include "Linux.h"

#include "qkit/Runtime/Host.h"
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

static size_t getWorkspaceSize(const qkit_model_session *session,
                               const int64_t *sizes) {
  // With room to align it.
  return session->variant.program.getWorkspaceSize(session->pool, sizes) +
         kBufferAlignment;
}

size_t qkit_model_workspace_size(const qkit_model_session *session) {
  if (!session || session->variant.fixedWorkspace == 0)
    return 0;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session->variant.program.sizeProgram);
  sizes[session->variant.program.sizeProgram.workspaceRegister] =
      session->variant.fixedWorkspace;
  return getWorkspaceSize(session, sizes);
}

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
qkit_status qkit_model_measure(const qkit_model_session *session,
                               const int64_t *const *input_shapes,
                               int64_t *const *output_shapes,
                               size_t *workspace_size) {
  if (!session)
    return QKIT_BAD_ARGUMENT;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session->variant.program.sizeProgram);
  if (qkit_status status =
          readShapes(session->variant.program.sizeProgram, input_shapes, sizes))
    return status;
  if (qkit_status status = writeShapes(session->variant.program.sizeProgram,
                                       sizes, output_shapes))
    return status;
  if (workspace_size)
    *workspace_size = getWorkspaceSize(session, sizes);
  return QKIT_OK;
}
// NOLINTEND(readability-identifier-naming)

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
  size_t needed = getWorkspaceSize(session, sizes);
  void **buffers = QKIT_ALLOCATE_BUFFERS();
  if (qkit_status status =
          takeBuffers(session->variant.program.sizeProgram, sizes, inputs,
                      outputs, {workspace, workspaceSize}, needed, buffers))
    return status;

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

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
qkit_status qkit_model_run(qkit_model_session *session,
                           const qkit_input *inputs, const qkit_output *outputs,
                           void *workspace, size_t workspace_size) {
  if (!session || !hasBuffers(inputs, outputs))
    return QKIT_BAD_ARGUMENT;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session->variant.program.sizeProgram);
  if (qkit_status status =
          deduceShapes(session->variant.program.sizeProgram, inputs, sizes))
    return status;
  return run(session, sizes, inputs, outputs, workspace, workspace_size);
}

qkit_status qkit_model_run_shapes(qkit_model_session *session,
                                  const int64_t *const *input_shapes,
                                  const qkit_input *inputs,
                                  const qkit_output *outputs, void *workspace,
                                  size_t workspace_size) {
  if (!session || !hasBuffers(inputs, outputs))
    return QKIT_BAD_ARGUMENT;
  int64_t *sizes = QKIT_ALLOCATE_SIZES(session->variant.program.sizeProgram);
  if (qkit_status status =
          readShapes(session->variant.program.sizeProgram, input_shapes, sizes))
    return status;
  return run(session, sizes, inputs, outputs, workspace, workspace_size);
}
// NOLINTEND(readability-identifier-naming)
