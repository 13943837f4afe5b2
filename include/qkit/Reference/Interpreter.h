//===- Interpreter.h - The oracle -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_REFERENCE_INTERPRETER_H
#define QKIT_REFERENCE_INTERPRETER_H

#include "qkit/Dialect/IR/ModelFunction.h"

namespace qkit {

/// Computes the results of `op`, all of whose sizes are static,
/// as its description defines it. The code is naive on purpose, and shares no
/// arithmetic with the lowerings that it checks.
FailureOr<SmallVector<Tensor, 1>> evaluate(GraphOp op,
                                           ArrayRef<Tensor> operands);

/// Runs a model whose every size has been fixed to suit `inputs`.
FailureOr<SmallVector<Tensor>> interpret(FuncOp function,
                                         ArrayRef<Tensor> inputs);

/// Evaluates a pointwise op on lists of elements, whatever its own shapes. A
/// list of one is broadcast.
FailureOr<Tensor> evaluateFlat(Operation *op, ArrayRef<Tensor> operands);

} // namespace qkit

#endif // QKIT_REFERENCE_INTERPRETER_H
