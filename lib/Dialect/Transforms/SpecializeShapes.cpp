//===- SpecializeShapes.cpp - Fix the sizes that kernels must know --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Folding.h"
#include "qkit/Dialect/Transforms/KernelSizes.h"
#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"

namespace qkit {
#define GEN_PASS_DEF_SPECIALIZESHAPESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

static FailureOr<Shape> readShape(StringRef text, BlockArgument argument) {
  std::optional<Shape> shape = parseShape(text);
  if (!shape || failed(verifyCompatibleShape(*shape, getShape(argument))))
    return emitError(argument.getLoc(), "input ")
           << argument.getArgNumber() << " expects shape "
           << formatShape(getShape(argument)) << ", but got '" << text
           << (shape ? "'" : "'; write sizes as in 1x3x224x224");
  return *shape;
}

/// Returns a hint at why an op has refused its operands. Likely, two axes have
/// one name, but sizes that neither are equal nor broadcast. Otherwise it lists
/// the named sizes, which the user knows better than those of the op.
static std::string describeSizes(FuncOp function, ArrayRef<Shape> shapes) {
  llvm::MapVector<StringRef, std::pair<Value, int64_t>> earliest;
  for (auto [input, shape] : llvm::zip_equal(function.getArguments(), shapes)) {
    auto names = getAnnotation<ArrayAttr>(input, kDimsAttr);
    for (auto [dim, size] :
         llvm::zip(names ? names.getValue() : ArrayRef<Attribute>(), shape)) {
      auto name = dyn_cast<StringAttr>(dim);
      if (!name || name.empty())
        continue;
      auto &[first, known] = earliest[name];
      if (!first || known == 1)
        std::tie(first, known) = std::pair(input, size);
      else if (size != known && size != 1)
        return llvm::formatv(
            "; input '{0}' has {1} = {2}, but input '{3}' has {4}",
            getTensorName(input), name.getValue(), size, getTensorName(first),
            known);
    }
  }
  std::string text;
  for (const auto &[name, axis] : earliest)
    text +=
        llvm::formatv("{0} {1} = {2}", text.empty() ? "; the inputs have" : ",",
                      name, axis.second);
  return text;
}

/// Has the ops judge these very shapes, so that an error gives numbers.
static LogicalResult checkShapes(FuncOp function, ArrayRef<Shape> shapes) {
  ScopedDiagnosticHandler explain(
      function.getContext(), [&](Diagnostic &error) {
        if (error.getLocation() != function.getLoc())
          error << Twine(describeSizes(function, shapes));
        return failure();
      });
  SizeAnalysis analysis;
  analysis.setSample(shapes, /*fixesAll=*/true);
  if (failed(analysis.analyze(function)))
    return failure();
  for (GraphOp op : function.getOps<GraphOp>()) {
    Value result = op->getResult(0);
    auto type = RankedTensorType::get(getStaticShape(analysis.getSizes(result)),
                                      Float32Type::get(op.getContext()));
    if (failed(verifyTensorType(type, [&] { return op.emitOpError(); })))
      return failure();
  }
  return success();
}

static bool hasFreeFirstAxis(Value tensor) {
  return !getShape(tensor).empty() && getShape(tensor).front() == kDynamic;
}

/// Returns the first free axis whose size a kernel must know, if there is one.
static std::pair<Value, int64_t> findSizeToFix(FuncOp function) {
  for (GraphOp op : function.getOps<GraphOp>())
    for (Value tensor :
         llvm::concat<Value>(getDataOperands(op), op->getResults()))
      for (int64_t axis : llvm::seq(std::ssize(getShape(tensor))))
        if (getShape(tensor)[axis] == kDynamic &&
            !takesAnySize(op, tensor, axis))
          return {tensor, axis};
  return {};
}

namespace {
class Specializer {
public:
  Specializer(FuncOp function, ArrayRef<Shape> shapes)
      : function(function), shapes(shapes), analysis({.assumesEqual = true}) {
    analysis.setSample(shapes, /*fixesAll=*/false);
  }

  LogicalResult run(bool fixesLengths, bool fixesBatch);

private:
  LogicalResult fix(Value tensor, int64_t axis, StringRef reason = "");
  LogicalResult fixInputs(function_ref<bool(Value, int64_t)> isWanted,
                          StringRef reason = "");
  LogicalResult fixForKernels();
  void refineTypes();
  bool hasBatch(bool isPlain);
  void recordRequirements();
  void resolve(SizedOp op);

  FuncOp function;
  ArrayRef<Shape> shapes;
  SizeAnalysis analysis;
};
} // namespace

LogicalResult Specializer::fix(Value tensor, int64_t axis, StringRef reason) {
  Size size = analysis.getSizes(tensor)[axis];
  if (analysis.fix(size))
    return success();
  auto inputs = function.getArguments();
  auto *culprit = llvm::find_if(inputs, [&](Value input) {
    return llvm::any_of(analysis.getSizes(input), [&](const Size &own) {
      return llvm::any_of(own.getSymbols(), [&](unsigned symbol) {
        return size.dependsOn(symbol);
      });
    });
  });
  // It may be a size for which there is no formula.
  if (culprit == inputs.end())
    culprit = llvm::find_if(inputs, [](Value input) {
      return ShapedType::isDynamicShape(getShape(input));
    });
  if (culprit == inputs.end())
    return emitError(tensor.getLoc(), "a size overflows");
  return function.emitError("needs a shape for input ")
         << culprit->getArgNumber() << ", which is "
         << formatShape(getShape(*culprit)) << reason
         << "; give one with --shape, or the option 'shapes'";
}

LogicalResult
Specializer::fixInputs(function_ref<bool(Value, int64_t)> isWanted,
                       StringRef reason) {
  for (Value input : function.getArguments())
    for (int64_t axis : llvm::seq(std::ssize(getShape(input))))
      if (isWanted(input, axis) && failed(fix(input, axis, reason)))
        return failure();
  refineTypes();
  return success();
}

LogicalResult Specializer::fixForKernels() {
  // A size that is fixed may make a tensor empty, or an image a signal. So each
  // round fixes one, and the types then show what else is needed.
  while (true) {
    refineTypes();
    auto [tensor, axis] = findSizeToFix(function);
    if (!tensor)
      return success();
    if (failed(fix(tensor, axis)))
      return failure();
  }
}

void Specializer::refineTypes() {
  for (Value tensor : getTensors(function))
    tensor.setType(RankedTensorType::get(
        getStaticShape(analysis.getSizes(tensor)), getElementType(tensor)));
  updateFunctionType(function);
}

/// Returns whether the inputs agree on a batch whose samples stay apart. In a
/// plain one, a sample is one index of each tensor's first axis.
bool Specializer::hasBatch(bool isPlain) {
  Shape batches;
  for (auto [input, shape] : llvm::zip_equal(function.getArguments(), shapes))
    if (Extent extent = getExtent(input); hasFreeFirstAxis(input) &&
                                          extent != Extent::Own &&
                                          shape.front() != kDynamic)
      batches.push_back(shape.front() - (extent == Extent::BatchAndOne));
  ScopedDiagnosticHandler silence(function.getContext(), [](Diagnostic &) {});
  FailureOr<KernelSizes> sizes = KernelSizes::compute(function);
  if (!llvm::all_equal(batches) || failed(sizes) ||
      sizes->findSampleMixer(function))
    return false;
  return !isPlain || llvm::all_of(function.getOps<GraphOp>(), [&](GraphOp op) {
    Sizes own = sizes->getSizes(op->getResult(0));
    return !hasFreeFirstAxis(op->getResult(0)) ||
           own.front() == Size::getSymbol(KernelSizes::kBatch);
  });
}

/// Later passes may drop the ops from which the requirements came.
void Specializer::recordRequirements() {
  // By symbol: what the inputs' types say, and with that their extents.
  Sizes stated = {0}, implied = {0};
  for (Value input : function.getArguments()) {
    for (auto [axis, size] : llvm::enumerate(getShape(input))) {
      stated.push_back(size == kDynamic ? Size::getSymbol(stated.size())
                                        : size);
      Extent extent =
          axis == 0 && size == kDynamic ? getExtent(input) : Extent::Own;
      implied.push_back(extent == Extent::Own
                            ? stated.back()
                            : Size::getSymbol(KernelSizes::kBatch) +
                                  (extent == Extent::BatchAndOne));
    }
  }
  auto substitute = [](const Size &size, const Sizes &values) {
    return size.substitute([&](unsigned symbol) {
      return symbol < values.size() ? values[symbol] : Size::getSymbol(symbol);
    });
  };

  for (RequireOp op : llvm::make_early_inc_range(function.getOps<RequireOp>()))
    op.erase();
  OpBuilder builder(&*llvm::find_if_not(function.front(), [](Operation &op) {
    return isSizeOp(&op) || isa<ConstantOp>(op);
  }));
  for (const auto &[lhs, rhs, isAtMost] : analysis.getRequirements()) {
    if (Size slack = substitute(rhs - lhs, implied);
        isAtMost ? Size().isAtMost(slack) : slack == 0)
      continue;
    createRequirement(builder, builder.getUnknownLoc(), analysis,
                      substitute(lhs, stated), substitute(rhs, stated),
                      isAtMost);
  }
}

/// Has an op take its sizes as numbers, or else straight from the inputs.
void Specializer::resolve(SizedOp op) {
  OpBuilder builder(op);
  auto reshape = dyn_cast<ReshapeOp>(*op);
  if (!reshape)
    return analysis.setSizeOperands(builder, op, analysis.getSizeOperands(op));
  Sizes sizes = analysis.getSizes(reshape);
  if (llvm::count(getStaticShape(sizes), kDynamic) == 1 &&
      !llvm::is_contained(sizes, 0))
    *llvm::find_if_not(sizes, std::mem_fn(&Size::isStatic)) = -1;
  analysis.setSizeOperands(builder, op, sizes);
}

/// Returns whether `op` gives its operand as it is, which its types may not
/// show.
static bool isIdentity(GraphOp op, SizeAnalysis &analysis) {
  auto slice = dyn_cast<SliceOp>(*op);
  return (slice ? slice.getStep() == 1 : isa<BroadcastOp, ReshapeOp>(op)) &&
         analysis.getSizes(op->getOperand(0)) ==
             analysis.getSizes(op->getResult(0));
}

/// Makes constants of empty tensors, so that what reads only those can fold.
static void replaceEmptyTensors(FuncOp function) {
  auto isEmpty = [](Value tensor) {
    return ShapedType::isStaticShape(getShape(tensor)) &&
           countElements(getShape(tensor)) == 0;
  };
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (Value tensor : getTensors(function))
    if (isEmpty(tensor) && !tensor.getDefiningOp<ConstantOp>())
      tensor.replaceAllUsesWith(
          ConstantOp::create(builder, tensor.getLoc(),
                             Tensor(getElementKind(tensor), getShape(tensor)),
                             getElementType(tensor)));
  for (ConcatOp op : function.getOps<ConcatOp>())
    if (!isEmpty(op))
      op->setOperands(
          llvm::filter_to_vector(op.getInputs(), std::not_fn(isEmpty)));
}

LogicalResult Specializer::run(bool fixesLengths, bool fixesBatch) {
  if (failed(analysis.analyze(function)))
    return failure();
  for (BlockArgument input : function.getArguments())
    setExtent(input, inferExtent(input));
  if (failed(fixInputs([&](Value, int64_t axis) {
        return fixesBatch || (fixesLengths && axis > 0);
      })) ||
      failed(fixForKernels()))
    return failure();

  auto isInBatch = [](Value input, int64_t axis) {
    return axis == 0 && getExtent(input) != Extent::Own;
  };
  recordRequirements();
  if (!hasBatch(/*isPlain=*/fixesLengths)) {
    if (fixesLengths &&
        failed(fixInputs(isInBatch, ", as its batch cannot stay free")))
      return failure();
    for (BlockArgument input : function.getArguments())
      if (hasFreeFirstAxis(input))
        setExtent(input, Extent::Own);
    // Without a batch, the inputs' first axes no longer agree by themselves.
    recordRequirements();
  }

  for (GraphOp op : function.getOps<GraphOp>()) {
    auto sized = dyn_cast<SizedOp>(*op);
    if (!sized)
      continue;
    if (!sized.getSizes().empty()) {
      if (llvm::any_of(analysis.getSizeOperands(sized),
                       std::mem_fn(&Size::isPoison)))
        return op.emitOpError("has a size that overflows");
      resolve(sized);
    }
    if (!fixesBatch && isIdentity(op, analysis))
      op->replaceAllUsesWith(op->getOperands().take_front());
  }
  // The interpreter takes the ops as they are.
  if (!fixesBatch)
    replaceEmptyTensors(function);
  eraseDeadOps(function);
  return success();
}

namespace {
struct SpecializeShapes
    : qkit::impl::SpecializeShapesPassBase<SpecializeShapes> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())) ||
        failed(specialize(getOperation())))
      signalPassFailure();
  }

  LogicalResult specialize(FuncOp function) {
    if (!shapes.empty() && shapes.size() != function.getNumArguments())
      return function.emitError("expects ")
             << function.getNumArguments() << " shapes, but got "
             << shapes.size();

    SmallVector<Shape> given;
    for (BlockArgument argument : function.getArguments()) {
      FailureOr<Shape> shape = Shape(getShape(argument));
      if (!shapes.empty())
        shape = readShape(shapes[argument.getArgNumber()], argument);
      if (failed(shape))
        return failure();
      given.push_back(*shape);
    }
    if (!shapes.empty() && failed(checkShapes(function, given)))
      return failure();
    return Specializer(function, given).run(fixLengths, fixBatch);
  }
};
} // namespace
