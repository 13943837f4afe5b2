//===- Fuse.cpp - Group ops into kernels ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace qkit {
#define GEN_PASS_DEF_FUSEPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Moves the rounding of a picture behind its transpose, and so into its
/// epilogue.
static void roundAfterTranspose(TransposeOp op) {
  Operation *rounding = op.getInput().getDefiningOp();
  if (!isPictureTranspose(op) ||
      !isa_and_present<QuantizeOp, RequantizeOp>(rounding) ||
      !rounding->hasOneUse() || getQuantizedAxis(getElementType(op)))
    return;
  Value source = rounding->getOperand(0), codes = rounding->getResult(0);
  op.getInputMutable().set(source);
  codes.setType(op.getType());
  op.getResult().setType(withElementType(op, getElementType(source)));
  op.replaceAllUsesWith(codes);
  rounding->setOperand(0, op);
  rounding->moveAfter(op);
}

/// A GPU's kernel takes only so many parameters.
static void splitWideConcat(ConcatOp op) {
  constexpr size_t kMostInputs = 256;
  OpBuilder builder(op);
  while (op.getInputs().size() > kMostInputs) {
    SmallVector<Value> parts;
    for (ValueRange rest = op.getInputs(); !rest.empty();) {
      ValueRange inputs = rest.take_front(kMostInputs);
      rest = rest.drop_front(inputs.size());
      auto part = cast<ConcatOp>(builder.clone(*op));
      part->setOperands(inputs);
      // It has the shapes of a concat that is valid.
      std::ignore = updateResultShape(part);
      parts.push_back(part);
    }
    op->setOperands(parts);
  }
}

static SmallVector<Operation *> collectChain(Operation *anchor) {
  // An epilogue is repeated for each pixel of a tile, so this bounds code size.
  constexpr size_t kLongestChain = 8;
  SmallVector<Operation *> chain = {anchor};
  while (chain.size() < kLongestChain) {
    Value result = chain.back()->getResult(0);
    if (result.use_empty() || !llvm::all_equal(result.getUsers()))
      break;
    Operation *user = *result.user_begin();
    if (!canFollow(anchor, user) ||
        getShape(user->getResult(0)) != getShape(result))
      break;
    chain.push_back(user);
  }
  return chain;
}

/// Returns whether `operand` is a constant that its kernel will pack.
static bool isPacked(OpOperand &operand) {
  return isParameter(operand) && operand.get().getDefiningOp<ConstantOp>();
}

/// Moves `chain` into a kernel at the place of its last op, where all of its
/// operands are ready.
static void createKernel(ArrayRef<Operation *> chain) {
  SmallVector<Value> results(chain.front()->getResults());
  results.front() = chain.back()->getResult(0);
  OpBuilder builder(chain.back());
  auto schedule =
      cast_if_present<ScheduleAttr>(chain.front()->removeAttr(kScheduleAttr));
  KernelOp kernel =
      KernelOp::createEmpty(builder, joinOrigins(chain.front(), chain.back()),
                            ValueRange(results).getTypes());
  kernel.setScheduleAttr(schedule);
  for (auto [inner, outer] : llvm::zip_equal(results, kernel->getResults()))
    inner.replaceAllUsesWith(outer);

  Block *body = builder.createBlock(&kernel.getBodyRegion());

  IRMapping arguments;
  for (Operation *op : chain) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value outer = operand.get();
      if (isPacked(operand)) {
        operand.set(builder.clone(*outer.getDefiningOp())->getResult(0));
      } else if (outer.getParentBlock() != body) {
        if (!arguments.contains(outer)) {
          arguments.map(outer,
                        body->addArgument(outer.getType(), outer.getLoc()));
          kernel.getInputsMutable().append(outer);
        }
        operand.set(arguments.lookup(outer));
      }
    }
    op->moveBefore(body, body->end());
  }
  YieldOp::create(builder, kernel.getLoc(), results);
}

namespace {
struct Fuse : qkit::impl::FusePassBase<Fuse> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyModel(function)))
      return signalPassFailure();

    llvm::for_each(llvm::to_vector(function.getOps<TransposeOp>()),
                   roundAfterTranspose);
    llvm::for_each(function.getOps<ConcatOp>(), splitWideConcat);
    for (GraphOp op : llvm::to_vector(function.getOps<GraphOp>()))
      if (!isa<ReshapeOp>(op) && op->getParentOp() == function)
        createKernel(collectChain(op));
    eraseUnusedConstants(function);
  }
};
} // namespace
