//===- Fuse.cpp - Group ops into kernels ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/IR/SizeAnalysis.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Remarks.h"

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

/// Returns whether the user of `op` could as well come first, and then be in an
/// epilogue. Widening is left to the kernels that read its result.
static bool canOvertake(Operation *user, ReshapeOp op) {
  Operation *source = op.getInput().getDefiningOp();
  auto isOperandOrScalar = [&](Value operand) {
    return operand == op || (operand.getDefiningOp<ConstantOp>() &&
                             countElements(getShape(operand)) == 1);
  };
  auto isPlain = [](Value tensor) {
    return !isBits(tensor) && !getQuantizedAxis(getElementType(tensor));
  };
  if (!isa_and_present<AttentionOp, LayerOp>(source) &&
      !(source && source->hasTrait<Pointwise>()))
    return false;
  if (!op.getInput().hasOneUse() || !user->hasTrait<Pointwise>() ||
      isa<LutOp>(user) || !llvm::all_of(user->getOperands(), isOperandOrScalar))
    return false;
  Value result = user->getResult(0);
  return llvm::all_of(user->getOperands(), isPlain) && isPlain(result) &&
         getShape(result) == getShape(op) &&
         countBits(getElementKind(result)) <= countBits(getElementKind(op));
}

/// Moves a reshape behind the pointwise ops that it keeps from their producer.
static void reshapeLast(ReshapeOp op) {
  while (op->hasOneUse() && canOvertake(*op->user_begin(), op)) {
    Operation *user = *op->user_begin();
    OpBuilder builder(user);
    for (OpOperand &operand : user->getOpOperands()) {
      auto scalar = operand.get().getDefiningOp<ConstantOp>();
      operand.set(scalar ? ConstantOp::create(builder, scalar.getLoc(),
                                              scalar.getTensor().reshape({}),
                                              getElementType(scalar))
                         : Value(op.getInput()));
    }
    Value result = user->getResult(0);
    op.getResult().setType(cast<RankedTensorType>(result.getType()));
    result.replaceAllUsesWith(op);
    result.setType(withElementType(op.getInput(), getElementType(result)));
    op.getInputMutable().set(result);
    op->moveAfter(user);
  }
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

/// An epilogue is repeated for each pixel of a tile, so this bounds code size.
static constexpr size_t kLongestChain = 16;

/// Returns the anchor and, in order, the most ops after it whose results but
/// the last are used only among them. A `repeated` op is not worth ending on.
static SmallVector<Operation *>
collectChain(Operation *anchor, const DenseSet<Operation *> &repeated) {
  ArrayRef<int64_t> shape = getShape(anchor->getResult(0));
  SmallVector<Operation *> chain = {anchor}, pending;
  size_t length = 1;
  while (chain.size() < kLongestChain) {
    for (Operation *user : chain.back()->getResult(0).getUsers())
      if (!llvm::is_contained(pending, user))
        pending.push_back(user);
    if (pending.empty() || llvm::any_of(pending, [&](Operation *user) {
          return user->getBlock() != anchor->getBlock() ||
                 !canFollow(anchor, user) ||
                 getShape(user->getResult(0)) != shape;
        }))
      break;
    auto *next =
        llvm::min_element(pending, std::mem_fn(&Operation::isBeforeInBlock));
    chain.push_back(*next);
    pending.erase(next);
    if (pending.empty() && !repeated.contains(chain.back()))
      length = chain.size();
  }
  chain.truncate(length);
  return chain;
}

/// Says why each pointwise op after a layer's `chain` is not in it.
static void explainEnd(ArrayRef<Operation *> chain) {
  Operation *anchor = chain.front();
  Value result = chain.back()->getResult(0);
  for (Operation *user : result.getUsers()) {
    if (!isa<ContractionOp>(anchor) || !user->hasTrait<Pointwise>())
      continue;
    const char *reason = "another op needs a tensor that would not be stored";
    if (user->getBlock() != anchor->getBlock())
      reason = "it is in the epilogue of another of its operands";
    else if (!canFollow(anchor, user))
      reason = "this kind of layer cannot run that op";
    else if (getShape(user->getResult(0)) != getShape(result))
      reason = "it broadcasts the layer's result";
    else if (chain.size() == kLongestChain)
      reason = "the epilogue is full";
    remark::missed(anchor->getLoc(),
                   remark::RemarkOpts::name("NotFused").category("qkit-fuse"))
        << remark::metric("Op", user->getName().getStringRef())
        << remark::reason("{0}", reason);
  }
}

/// Returns whether all users of `op` can dequantize for themselves, which
/// saves storing floats.
static bool isBetterRepeated(Operation *op) {
  return isa_and_present<DequantizeOp>(op) &&
         !getQuantizedAxis(getElementType(op->getOperand(0))) &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return user->hasTrait<Pointwise>();
         });
}

/// Gives `chain` its own copy of each of the `repeated` ops that it reads.
static void repeatOperands(SmallVector<Operation *> &chain,
                           const DenseSet<Operation *> &repeated) {
  IRMapping copies;
  for (size_t i = 0; i < chain.size(); ++i) {
    Operation *op = chain[i];
    for (OpOperand &operand : op->getOpOperands()) {
      Operation *source = operand.get().getDefiningOp();
      if (!repeated.contains(source) || llvm::is_contained(chain, source))
        continue;
      if (!copies.contains(operand.get()))
        chain.insert(chain.begin() + i++, OpBuilder(op).clone(*source, copies));
      operand.set(copies.lookup(operand.get()));
    }
  }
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

  SmallVector<Operation *> ops(chain);
  if (auto layer = dyn_cast<LayerOp>(chain.front());
      layer && findPackedWeights(layer)) {
    ops.insert(ops.begin(), builder.clone(*findPackedWeights(layer)));
    layer.getWeightsMutable().set(ops.front()->getResult(0));
  }

  Block *body = builder.createBlock(&kernel.getBodyRegion());
  IRMapping arguments;
  for (Operation *op : ops) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value outer = operand.get();
      if (isPacked(operand)) {
        operand.set(builder.clone(*outer.getDefiningOp())->getResult(0));
      } else if (isTensor(outer) && outer.getParentBlock() != body) {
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
  for (Operation *op : chain)
    if (auto sized = dyn_cast<SizedOp>(op))
      for (OpOperand &size : sized.getSizesMutable()) {
        kernel.getSizesMutable().append(size.get());
        size.set(body->addArgument(size.get().getType(), op->getLoc()));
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
    llvm::for_each(llvm::to_vector(function.getOps<ReshapeOp>()), reshapeLast);
    llvm::for_each(function.getOps<ConcatOp>(), splitWideConcat);
    auto ops = llvm::to_vector(function.getOps<GraphOp>());
    // Earlier kernels may take in its users, so this is settled first.
    DenseSet<Operation *> repeated;
    for (GraphOp op : ops)
      if (isBetterRepeated(op))
        repeated.insert(op);
    for (GraphOp op : ops) {
      if (isa<ReshapeOp, UnpackOp>(op) || op->getParentOp() != function ||
          repeated.contains(op))
        continue;
      SmallVector<Operation *> chain = collectChain(op, repeated);
      explainEnd(chain);
      repeatOperands(chain, repeated);
      createKernel(chain);
    }
    for (Operation *op : repeated)
      if (op->use_empty())
        op->erase();
    for (UnpackOp op : llvm::make_early_inc_range(function.getOps<UnpackOp>()))
      if (op->use_empty())
        op.erase();
    eraseUnusedConstants(function);
  }
};
} // namespace
