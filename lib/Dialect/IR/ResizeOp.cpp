//===- ResizeOp.cpp - Where a resize samples, and how ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/IR/PatternMatch.h"

#include <cmath>

using namespace mlir;
using namespace qkit;

Shape ResizeOp::getStaticSizes() {
  return getSizeAttr() ? Shape{getSizeAttr().getInt()} : Shape();
}

void ResizeOp::setStaticSizes(ArrayRef<int64_t> sizes) {
  setSize(sizes.empty() ? std::nullopt : std::optional<uint64_t>(sizes[0]));
}

/// Returns `floor(length * scale)`, or poison if no formula is that for every
/// length.
static Size scaleLength(const Size &length, float scale) {
  if (length.isStatic())
    return static_cast<int64_t>(
        std::min(static_cast<float>(length.getStatic()) * scale, 0x1p62F));
  if (scale == std::floor(scale))
    return length * static_cast<int64_t>(scale);
  int exponent = 0;
  return std::frexp(scale, &exponent) == 0.5F
             ? length.floorDiv(int64_t{1} << (1 - exponent))
             : kDynamic;
}

FailureOr<Sizes> ResizeOp::inferSizes(SizeAnalysis &analysis) {
  // resize (C1)
  FailureOr<Sizes> sizes =
      qkit::detail::getSizesWithAxis(*this, getAxis(), analysis);
  if (failed(sizes))
    return failure();

  // resize (C2)
  constexpr int64_t kLongest = 1 << 24;
  float scale = getScale() ? getScale()->convertToFloat() : 1;
  if ((!getSize() && !getScale()) || scale < 1.0F / kLongest ||
      !(scale <= kLongest))
    return emitOpError("expects a size, or a scale in [2^-24, 2^24]");
  Size &size = (*sizes)[getAxis()];
  if (!analysis.requireAtMost(1, size))
    return emitOpError("cannot resample an empty axis");
  size = getSize() ? analysis.getSizeOperands(*this).front()
                   : scaleLength(size, scale);
  if (!size.isPoison() && (!analysis.requireAtMost(1, size) ||
                           !analysis.requireAtMost(size, kLongest)))
    return emitOpError("expects to give from 1 to 2^24 indices, but gives ")
           << size.format();
  return sizes;
}

// resize (C3)
LogicalResult ResizeOp::verify() {
  return qkit::detail::verifyFloatStaysFloat(*this);
}

static float locate(Coordinates coordinates, float i, float n, float m,
                    float scale) {
  float centred = (i + 0.5F) / scale - 0.5F;
  switch (coordinates) {
  case Coordinates::HalfPixel:
    return centred;
  case Coordinates::HalfPixelSymmetric:
    return centred + n / 2 * (1 - m / (scale * n));
  case Coordinates::PytorchHalfPixel:
    return m == 1 ? 0 : centred;
  case Coordinates::TfHalfPixelForNn:
    return (i + 0.5F) / scale;
  case Coordinates::AlignCorners:
    return m == 1 ? 0 : i * (n - 1) / (m - 1);
  case Coordinates::Asymmetric:
    return i / scale;
  }
  llvm_unreachable("unknown coordinates");
}

/// For a scale of `m / n`. One division of whole numbers cannot miss an index
/// or a tie, as a rounded scale does: 16 / (32.0f / 14) is below 7.
static double locateExactly(Coordinates coordinates, double i, double n,
                            double m) {
  double centred = ((2 * i + 1) * n - m) / (2 * m);
  switch (coordinates) {
  case Coordinates::HalfPixel:
  case Coordinates::HalfPixelSymmetric:
    return centred;
  case Coordinates::PytorchHalfPixel:
    return m == 1 ? 0 : centred;
  case Coordinates::TfHalfPixelForNn:
    return (2 * i + 1) * n / (2 * m);
  case Coordinates::AlignCorners:
    return m == 1 ? 0 : i * (n - 1) / (m - 1);
  case Coordinates::Asymmetric:
    return i * n / m;
  }
  llvm_unreachable("unknown coordinates");
}

static int64_t findNearest(Filter filter, double x) {
  double below = std::floor(x), fraction = x - below;
  bool goesUp = (filter == Filter::Ceil && fraction > 0) ||
                (filter == Filter::RoundPreferFloor && fraction > 0.5) ||
                (filter == Filter::RoundPreferCeil && fraction >= 0.5);
  return static_cast<int64_t>(below) + goesUp;
}

static float weigh(ResizeOp op, float d) {
  if (op.getFilter() == Filter::Linear)
    return std::max(1 - d, 0.0F);
  float a = op.getCubicCoefficient().convertToFloat();
  if (d <= 1)
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
}

SmallVector<ResizeOp::Tap> ResizeOp::getTaps(int64_t index) {
  int64_t size = getShape(getInput())[getAxis()];
  auto n = static_cast<float>(size),
       m = static_cast<float>(getType().getDimSize(getAxis()));
  float scale = getScale() ? getScale()->convertToFloat() : m / n;
  float x = locate(getCoordinates(), static_cast<float>(index), n, m, scale);
  auto clamp = [&](int64_t source) {
    return std::clamp<int64_t>(source, 0, size - 1);
  };
  if (!interpolates()) {
    double place =
        getScale() ? x
                   : locateExactly(getCoordinates(), static_cast<double>(index),
                                   static_cast<double>(size), m);
    return {{clamp(findNearest(getFilter(), place)), 1}};
  }

  float shrink = getAntialias() ? std::min(scale, 1.0F) : 1;
  auto reach = static_cast<int64_t>(
      std::ceil((getFilter() == Filter::Linear ? 1.0F : 2.0F) / shrink));
  auto below = static_cast<int64_t>(std::floor(x));
  SmallVector<Tap> taps;
  float total = 0;
  for (int64_t source = below - reach + 1; source <= below + reach; ++source) {
    float distance = std::abs(static_cast<float>(source) - x) * shrink;
    bool counts = source == clamp(source) || !getExcludeOutside();
    taps.push_back({clamp(source), counts ? weigh(*this, distance) : 0});
    total += taps.back().weight;
  }
  if (getAntialias() || getExcludeOutside())
    for (Tap &tap : taps)
      tap.weight /= total;
  return taps;
}

LogicalResult ResizeOp::canonicalize(ResizeOp op, PatternRewriter &rewriter) {
  int64_t size = op.getType().getDimSize(op.getAxis());
  if (op.interpolates() || size == kDynamic ||
      getShape(op.getInput())[op.getAxis()] == kDynamic)
    return rewriter.notifyMatchFailure(op,
                                       "it is no selection of known indices");
  if (getElementType(op.getInput()) != getElementType(op))
    return rewriter.notifyMatchFailure(op, "it rescales");
  Shape indices;
  for (int64_t index = 0; index < size; ++index)
    indices.push_back(op.getTaps(index).front().source);
  auto take = TakeOp::create(rewriter, op.getLoc(), op.getType(), op.getInput(),
                             op.getAxis(), indices);
  take->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.replaceOp(op, take);
  return success();
}
