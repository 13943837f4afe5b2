//===- MLIR.h - MLIR's vocabulary types -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_MLIR_H
#define QKIT_DIALECT_IR_MLIR_H

#include "qkit/Support/LLVM.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"

namespace qkit {

using llvm::FailureOr;
using llvm::LogicalResult;
using mlir::function_ref;
using mlir::Location;
using mlir::MLIRContext;
using mlir::ModuleOp;
using mlir::OpBuilder;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;

using TensorValue = mlir::TypedValue<RankedTensorType>;

} // namespace qkit

#endif // QKIT_DIALECT_IR_MLIR_H
