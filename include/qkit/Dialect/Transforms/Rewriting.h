//===- Rewriting.h - What the rewriting passes share ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_REWRITING_H
#define QKIT_DIALECT_TRANSFORMS_REWRITING_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace qkit {

/// Applies `patterns` and all folders from the inputs towards the results, so
/// that a change travels through a deep model in one sweep.
inline LogicalResult
applyTopDown(FuncOp function, mlir::RewritePatternSet &&patterns,
             mlir::RewriterBase::Listener *listener = nullptr) {
  return mlir::applyPatternsGreedily(
      function, std::move(patterns),
      mlir::GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setListener(listener)
          .setMaxIterations(mlir::GreedyRewriteConfig::kNoLimit));
}

inline void eraseDeadOps(FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
}

/// Creates an op whose result has such elements, in the shape that its operands
/// imply. They must suit it.
template <typename Op, typename... Arguments>
Value createInferred(OpBuilder &builder, Location loc, Type element,
                     Arguments &&...arguments) {
  auto op = Op::create(builder, loc, RankedTensorType::get({}, element),
                       std::forward<Arguments>(arguments)...);
  std::ignore = updateResultShape(op);
  return op;
}

/// Creates a copy of `op` with other operands and another result type. It keeps
/// its sizes, unless `operands` has some.
inline Value recreate(OpBuilder &builder, Operation *op, ValueRange operands,
                      Type type) {
  Operation *copy = op->clone();
  copy->setOperands(operands);
  if (auto sized = llvm::dyn_cast<SizedOp>(op);
      sized && llvm::all_of(operands, isTensor))
    copy->insertOperands(operands.size(), sized.getSizes());
  copy->getResult(0).setType(type);
  return builder.insert(copy)->getResult(0);
}

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_REWRITING_H
