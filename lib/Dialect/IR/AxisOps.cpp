//===- AxisOps.cpp - Ops that work along one axis -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

using namespace mlir;
using namespace qkit;
using qkit::detail::getSizesWithAxis;

static int64_t getLength(AxisOp op) {
  return getShape(op->getOperand(0))[op.getAxis()];
}

Shape SliceOp::getStaticSizes() {
  Shape bounds = {getStartAttr().getInt(), getEndAttr().getInt()};
  // The lowest number is a usual bound, and the next is as far out.
  if (getSizes().empty())
    llvm::replace(bounds, kDynamic, kDynamic + 1);
  return bounds;
}

void SliceOp::setStaticSizes(ArrayRef<int64_t> sizes) {
  setStart(sizes[0]);
  setEnd(sizes[1]);
}

/// Returns the index that a bound of a slice names, which may be outside the
/// axis.
static Size locate(const Size &bound, const Size &length,
                   SizeAnalysis &analysis) {
  // This is how exporters say "to the end".
  if (constexpr int64_t kFar = INT32_MAX; bound.isStatic()) {
    int64_t distance = std::abs(bound.getStatic());
    if (distance >= kFar &&
        (distance >= kMostElements || analysis.requireAtMost(length, distance)))
      return bound.getStatic() < 0 ? -1 : length;
  }
  Size isNegative = (-bound).max(0).min(1);
  return bound + length * isNegative;
}

std::pair<Size, Size> SliceOp::resolve(SizeAnalysis &analysis) {
  Size length = analysis.getSizes(getInput())[getAxis()];
  Sizes bounds = analysis.getSizeOperands(*this);
  Size start = locate(bounds[0], length, analysis),
       end = locate(bounds[1], length, analysis);
  int64_t step = std::clamp(getStepAttr() ? getStepAttr().getInt() : 1,
                            -kMostElements, kMostElements);
  if (step < 0) {
    Size first = start.max(0).min(length - 1);
    return {first, (first - end.max(-1)).ceilDiv(-step).max(0)};
  }
  end = end.min(length);
  return {start.max(0), (end - start).min(end).ceilDiv(step).max(0)};
}

FailureOr<Sizes> SliceOp::inferSizes(SizeAnalysis &analysis) {
  // slice (C1)
  FailureOr<Sizes> sizes = getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();
  // slice (C2)
  if (getStep() == 0)
    return emitOpError("expects a step other than 0");
  (*sizes)[getAxis()] = resolve(analysis).second;
  return sizes;
}

int64_t SliceOp::getSource(int64_t index) {
  SizeAnalysis analysis({.isLocal = true});
  return resolve(analysis).first.getStatic() +
         index * static_cast<int64_t>(getStep());
}

FailureOr<Sizes> TakeOp::inferSizes(SizeAnalysis &analysis) {
  // take (C1)
  FailureOr<Sizes> sizes = getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();
  Size length = std::exchange((*sizes)[getAxis()], std::ssize(getIndices()));
  if (getIndices().empty())
    return sizes;
  // take (C2)
  auto [least, greatest] = std::ranges::minmax(getIndices());
  if (least < 0 || !analysis.requireAtMost(greatest, length - 1))
    return emitOpError("expects indices of an axis of size ")
           << formatSizes(length) << ", but got "
           << (least < 0 ? least : greatest);
  return sizes;
}

int64_t TakeOp::getSource(int64_t index) { return getIndices()[index]; }

FailureOr<Sizes> PadOp::inferSizes(SizeAnalysis &analysis) {
  // pad (C1)
  FailureOr<Sizes> sizes = getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();
  // pad (C2)
  Sizes pads = analysis.getSizeOperands(*this);
  if (!analysis.requireAtMost(0, pads[0]) ||
      !analysis.requireAtMost(0, pads[1]))
    return emitOpError("expects pads that are not negative, but got ")
           << formatSizes(pads);
  Size &length = (*sizes)[getAxis()];
  if (getBorder() != Border::Zero && !analysis.requireAtMost(1, length))
    return emitOpError("cannot repeat an empty axis");
  length = length + pads[0] + pads[1];
  return sizes;
}

int64_t PadOp::getSource(int64_t index) {
  int64_t size = getLength(*this), source = index - getPads().front();
  switch (getBorder()) {
  case Border::Zero:
    return source >= 0 && source < size ? source : -1;
  case Border::Edge:
    return std::clamp<int64_t>(source, 0, size - 1);
  case Border::Reflect: {
    int64_t period = std::max<int64_t>(2 * (size - 1), 1);
    source = llvm::mod(source, period);
    return std::min(source, period - source);
  }
  case Border::Wrap:
    return llvm::mod(source, size);
  }
  llvm_unreachable("unknown border");
}

FailureOr<Sizes> ReduceOp::inferSizes(SizeAnalysis &analysis) {
  // reduce (C1)
  FailureOr<Sizes> sizes = getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();
  // reduce (C4)
  if (Size length = std::exchange((*sizes)[getAxis()], 1);
      givesIndex() && !analysis.requireAtMost(1, length))
    return emitOpError("cannot find an index in an empty axis");
  return sizes;
}

LogicalResult ReduceOp::verify() {
  // reduce (C2)
  Type expected = givesIndex() ? IntegerType::get(getContext(), 64)
                               : getElementType(getInput());
  if (getElementType(getResult()) != expected)
    return emitOpError("expects element type ")
           << expected << ", but got " << getElementType(getResult());
  // reduce (C3)
  if (llvm::is_contained({Combiner::Mean, Combiner::MaxAbs}, getCombiner()) &&
      !isFloat(getInput()))
    return emitOpError("expects floats for a ") << stringifyEnum(getCombiner());
  return success();
}
