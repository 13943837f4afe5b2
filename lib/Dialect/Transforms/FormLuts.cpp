//===- FormLuts.cpp - Replace pointwise ops by one lookup -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Reference/Interpreter.h"

#include <numeric>

namespace qkit {
#define GEN_PASS_DEF_FORMLUTSPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static constexpr int64_t kCodes = 256;

namespace {
/// Pointwise ops, from the last to the first, of one tensor and scalars.
struct Chain {
  SmallVector<Operation *> ops;
  Value source;
};
} // namespace

static bool isScalarConstant(Value tensor) {
  return tensor.getDefiningOp<ConstantOp>() &&
         countElements(getShape(tensor)) == 1;
}

/// Returns the longest chain from a tensor of u8 codes to `result`, if any.
static Chain findChain(Value result) {
  constexpr size_t kMostOps = 64;
  Chain longest;
  SmallVector<Operation *> ops;
  SmallVector<Value> needed = {result};
  while (!needed.empty() && ops.size() < kMostOps) {
    // All users of the latest tensor have been taken in already.
    auto *latest = llvm::max_element(needed, [](Value a, Value b) {
      Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
      return second && (!first || first->isBeforeInBlock(second));
    });
    Operation *op = latest->getDefiningOp();
    if (!op || !op->hasTrait<Pointwise>() ||
        getQuantizedAxis(getElementType(*latest)))
      break;
    needed.erase(latest);
    ops.push_back(op);
    for (Value operand : op->getOperands())
      if (!isScalarConstant(operand) && !llvm::is_contained(needed, operand))
        needed.push_back(operand);
    if (needed.size() == 1 && isUnsignedByteCode(getElementType(needed[0])) &&
        getShape(needed[0]) == getShape(result))
      longest = {ops, needed[0]};
  }
  return longest;
}

static FailureOr<Tensor> tabulate(const Chain &chain) {
  Tensor last(ElementKind::U8, kCodes);
  std::iota(last.getValues<uint8_t>().begin(), last.getValues<uint8_t>().end(),
            0);
  DenseMap<Value, Tensor> known;
  known.try_emplace(chain.source, last);
  for (Operation *op : llvm::reverse(chain.ops)) {
    auto operands =
        llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
          return known.contains(operand) ? known.at(operand)
                                         : *matchConstant(operand);
        });
    FailureOr<Tensor> values = evaluateFlat(op, operands);
    if (failed(values))
      return failure();
    known.try_emplace(op->getResult(0), last = *values);
  }
  return last;
}

namespace {
struct FormLuts : qkit::impl::FormLutsPassBase<FormLuts> {
  void runOnOperation() override {
    if (failed(verifyModel(getOperation())))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    // From the results up, so that each lookup takes in all that it can.
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(getOperation().front()))) {
      if (isOpTriviallyDead(&op)) {
        op.erase();
        continue;
      }
      if (!op.hasTrait<Pointwise>() ||
          !isUnsignedByteCode(getElementType(op.getResult(0))))
        continue;
      Chain chain = findChain(op.getResult(0));
      if (llvm::none_of(chain.ops, llvm::IsaPred<QuantizeOp>))
        continue;
      FailureOr<Tensor> table = tabulate(chain);
      if (failed(table))
        return signalPassFailure();
      auto type = RankedTensorType::get(
          kCodes, getStorageType(&getContext(), ElementKind::U8));
      rewriter.setInsertionPoint(&op);
      rewriter.replaceOpWithNewOp<LutOp>(
          &op, op.getResult(0).getType(), chain.source,
          DenseIntElementsAttr::get(
              type, ArrayRef<uint8_t>(table->getValues<uint8_t>())));
    }
  }
};
} // namespace
