//===- SizeProgram.h - From shapes to the sizes of a run ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_RUNTIME_SIZEPROGRAM_H
#define QKIT_RUNTIME_SIZEPROGRAM_H

#include "qkit/Runtime/SizeOperation.h"

namespace qkit {

/// Every field has 64 bits, since a library holds these as data.
struct SizeInstruction {
  struct Operand {
    int64_t value;
    /// If set, `value` is the number of a register.
    int64_t isRegister;
  };
  enum Kind : int64_t { Compute, RequireEqual, RequireAtMost };

  Kind kind;
  SizeOperation operation;
  int64_t destination;
  Operand lhs, rhs;
};

/// Checks the shapes of a compiled model's inputs, and works out what follows
/// from them, before any buffer is touched. Its registers hold:
///
/// 1. the size of the batch, or 1;
/// 2. every dimension of each input, which the caller fills in;
/// 3. the offset of each slot in the workspace, in units of `kBufferAlignment`;
/// 4. at `workspaceRegister`, the bytes of the workspace;
/// 5. each dimension of a result that is not static;
/// 6. intermediate values.
struct SizeProgram {
  /// Returns false if the model was not compiled for such inputs, or if a size
  /// overflows.
  bool run(int64_t *registers) const {
    auto read = [&](SizeInstruction::Operand operand) {
      return operand.isRegister ? registers[operand.value] : operand.value;
    };
    for (int64_t i = 0; i < instructionCount; ++i) {
      const SizeInstruction &next = instructions[i];
      int64_t lhs = read(next.lhs), rhs = read(next.rhs);
      bool holds =
          next.kind == SizeInstruction::RequireEqual ? lhs == rhs : lhs <= rhs;
      if (next.kind == SizeInstruction::Compute)
        holds = applySizeOperation(next.operation, lhs, rhs,
                                   registers[next.destination]);
      if (!holds)
        return false;
    }
    return true;
  }

  const SizeInstruction *instructions;
  int64_t instructionCount, registerCount, workspaceRegister;
};

} // namespace qkit

#endif // QKIT_RUNTIME_SIZEPROGRAM_H
