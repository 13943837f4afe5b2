//===- CChecks.h - What all C APIs check ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_CORE_CCHECKS_H
#define QKIT_RUNTIME_CORE_CCHECKS_H

#include "qkit/Runtime/Library.h"

/// Room on the caller's stack: for the registers of a size program, and for the
/// address of each port.
#define QKIT_ALLOCATE_SIZES(program)                                           \
  (static_cast<int64_t *>(                                                     \
      __builtin_alloca((program).registerCount * sizeof(int64_t))))
#define QKIT_ALLOCATE_BUFFERS()                                                \
  (static_cast<void **>(__builtin_alloca(qkit::countPorts() * sizeof(void *))))

namespace qkit {

inline size_t countPorts() {
  const qkit_signature &signature = qkitLibraryModel.signature;
  return signature.input_count + signature.output_count;
}

inline bool hasBuffers(const qkit_input *inputs, const qkit_output *outputs) {
  return outputs && (inputs || qkitLibraryModel.signature.input_count == 0);
}

/// Runs the size program on the inputs' shapes.
qkit_status readShapes(const SizeProgram &program, const int64_t *const *shapes,
                       int64_t *sizes);

/// Does the same for the shapes that the inputs' bytes imply.
qkit_status deduceShapes(const SizeProgram &program, const qkit_input *inputs,
                         int64_t *sizes);

/// Writes the outputs' shapes, unless `shapes` is null.
qkit_status writeShapes(const SizeProgram &program, const int64_t *sizes,
                        int64_t *const *shapes);

/// Checks the buffers of a run, and writes the address of each port. A
/// `workspace` that is not null must have the `needed` bytes.
qkit_status takeBuffers(const SizeProgram &program, const int64_t *sizes,
                        const qkit_input *inputs, const qkit_output *outputs,
                        qkit_input workspace, size_t needed, void **buffers);

qkit_status toStatus(Fault::Kind kind);

} // namespace qkit

#endif // QKIT_RUNTIME_CORE_CCHECKS_H
