//===- SkipPadding.cpp - Finding the tokens that nothing reads ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Tokens.h"

#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_SKIPPADDINGPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
/// The tokens of a tensor that matter: the first, those that `lengths` count if
/// that is set, or all.
struct Demand {
  void join(const Demand &other) {
    isAll |=
        other.isAll || (lengths && other.lengths && lengths != other.lengths);
    lengths = lengths ? lengths : other.lengths;
  }

  bool isAll = false;
  Value lengths = nullptr;
};

/// Follows demands from a model's results towards its inputs.
class Demands {
public:
  explicit Demands(KernelSizes &sizes) : sizes(sizes) {}

  /// The users of its results must have been visited.
  void visit(Operation *op);
  Demand get(Value tensor) const { return demands.lookup(tensor); }

private:
  Demand getDemand(OpOperand &operand);

  KernelSizes &sizes;
  DenseMap<Value, Demand> demands;
};
} // namespace

/// Returns what a kernel reads as `tensor`, before any reshapes.
static Value findSource(Value tensor) {
  auto kernel = dyn_cast<KernelOp>(tensor.getParentBlock()->getParentOp());
  return lookThroughReshapes(kernel && isa<BlockArgument>(tensor)
                                 ? kernel.getInputFor(tensor)
                                 : tensor);
}

template <typename Op>
static Op findWriter(Value tensor) {
  tensor = findSource(tensor);
  auto kernel = tensor.getDefiningOp<KernelOp>();
  if (kernel && tensor == kernel.getResult())
    tensor = kernel.getYielded();
  return tensor.getDefiningOp<Op>();
}

static bool holdsPositions(Value tensor) {
  auto constant = findWriter<ConstantOp>(tensor);
  if (!constant)
    return findWriter<IotaOp>(tensor) != nullptr;
  Tensor values = constant.getTensor();
  return llvm::equal(values.getValues<int64_t>(), llvm::seq(values.size()));
}

/// Returns the `lengths` of a `select(position < lengths, tokens, _)`, or null.
static Value matchLengths(SelectOp op) {
  auto test = findWriter<CompareOp>(op.getCondition());
  ArrayRef<int64_t> shape = getShape(op);
  if (!test || test.getPredicate() != ComparePredicate::Lt ||
      shape.size() != 3 || getShape(op.getOnTrue()) != shape ||
      getShape(op.getCondition()) != getShape(test) ||
      !llvm::equal(getShape(test.getLhs()), Shape{shape[1], 1}) ||
      !llvm::equal(getShape(test.getRhs()), Shape{shape[0], 1, 1}))
    return {};
  Value lengths = findSource(test.getRhs());
  return countsTokens(lengths, op) && holdsPositions(test.getLhs()) ? lengths
                                                                    : Value();
}

Demand Demands::getDemand(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (takesFirstToken(op))
    return {.isAll = false, .lengths = nullptr};
  if (auto attention = dyn_cast<AttentionOp>(op);
      attention && attention.getLengths() &&
      llvm::is_contained({AttentionOp::Keys, AttentionOp::Values},
                         operand.getOperandNumber()) &&
      countsTokens(attention.getLengths(), operand.get()))
    return {false, op->getParentOfType<KernelOp>().getInputFor(
                       attention.getLengths())};
  if (auto select = dyn_cast<SelectOp>(op);
      select && &operand == &select.getOnTrueMutable())
    if (Value lengths = matchLengths(select))
      return {false, lengths};
  if (findTokenAxis(operand, sizes) != kTokenAxis)
    return {.isAll = true};

  // A tensor that is broadcast over the batch serves every length.
  Value result = op->getResult(0);
  ArrayRef<int64_t> own = getShape(operand.get());
  bool hasSameSamples =
      own.front() == getShape(result).front() &&
      (isa<ReshapeOp>(op) || own.size() == getShape(result).size()) &&
      !(isa<AttentionOp>(op) && operand.getOperandNumber() > 0);
  return hasSameSamples ? get(result) : Demand{.isAll = true};
}

void Demands::visit(Operation *op) {
  auto kernel = dyn_cast<KernelOp>(op);
  if (!kernel) {
    for (OpOperand &operand : op->getOpOperands()) {
      Demand demand = getDemand(operand);
      demands[operand.get()].join(demand);
    }
    return;
  }
  Demand ofResult = get(kernel.getResult());
  ofResult.isAll |= !kernel.getSideResults().empty();
  demands[kernel.getYielded()] = ofResult;
  SmallVector<Operation *> chain = kernel.getChain();
  for (Operation *inner : llvm::reverse(chain))
    visit(inner);
  for (auto [input, argument] :
       llvm::zip_first(kernel.getInputs(), kernel.getBody()->getArguments())) {
    Demand demand = get(argument);
    demands[input].join(demand);
  }
}

/// Moves the ops that `tensor` needs to before `op`.
static void computeBefore(Value tensor, Operation *op) {
  Operation *source = tensor.getDefiningOp();
  if (!source || source->isBeforeInBlock(op))
    return;
  for (Value operand : source->getOperands())
    computeBefore(operand, op);
  source->moveBefore(op);
}

/// Returns whether `tensor` needs no op from `op` on but a few, as a mask does.
static bool canComeBefore(Value tensor, Operation *op, int &effort) {
  Operation *source = tensor.getDefiningOp();
  if (!source || source->isBeforeInBlock(op))
    return true;
  --effort;
  return source != op && effort >= 0 &&
         llvm::all_of(source->getOperands(), [&](Value operand) {
           return canComeBefore(operand, op, effort);
         });
}

static void setUsedRows(KernelOp kernel, Value lengths) {
  if (int effort = 64; !canComeBefore(lengths, kernel, effort))
    return;
  computeBefore(lengths, kernel);
  auto number =
      llvm::find(kernel.getInputs(), lengths) - kernel.getInputs().begin();
  if (number == std::ssize(kernel.getInputs())) {
    kernel.getInputsMutable().append(lengths);
    kernel.getBody()->insertArgument(number, lengths.getType(),
                                     lengths.getLoc());
  }
  kernel.setUsedRows(number);
}

namespace {
struct SkipPadding : qkit::impl::SkipPaddingPassBase<SkipPadding> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    FailureOr<KernelSizes> sizes = verifyScheduled(function);
    if (failed(sizes))
      return signalPassFailure();
    if (getTarget(function).isGpu())
      return;

    Demands demands(*sizes);
    for (Operation &op : llvm::reverse(function.front()))
      demands.visit(&op);
    for (KernelOp kernel : llvm::to_vector(function.getOps<KernelOp>()))
      if (auto [isAll, lengths] = demands.get(kernel.getResult());
          !isAll && lengths && kernel.getType().getRank() >= 3)
        setUsedRows(kernel, lengths);
  }
};
} // namespace
