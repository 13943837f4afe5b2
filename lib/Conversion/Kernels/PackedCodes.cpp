//===- PackedCodes.cpp - Integer layers with packed weights ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PackedProduct.h"

#include "LayerResults.h"
#include "WindowWalk.h"

#include "qkit/Dialect/Transforms/PackedLayers.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kQuads = PackedLayout::kGroup / 4;

namespace {
/// A step is a group. Its parts are its quads, and then its factors.
///
/// Codes of 4 bits are summed by group, and each sum is multiplied by its
/// factor. Where one instruction takes any four products, an expanded quad
/// has its factors in it already, and the loop is that of 8 bits.
class PackedCodes : public PackedProduct {
public:
  PackedCodes(KernelContext &context, WeightedOp op);

  Value decode(const PanelLanes &lanes, Index step, int64_t part,
               bool isExpanded) const override;
  Value loadFirstSums(const PanelLanes &lanes) const override {
    return b.load(
        b.offset(firstSums,
                 (lanes.panel * PackedLayout::kPanel + lanes.first) * 4),
        getRegisterType(b.getI32Type()));
  }
  Values addStep(const Step &step, ValueRange sums) const override;
  void finish(const Lanes &lanes, Value sums) const override {
    results.emit(lanes, sums);
  }

private:
  bool sumsGroups(bool isExpanded) const {
    return weights.bits == 4 && (hasShortSums() || !isExpanded);
  }
  Value loadFactors(const PanelLanes &lanes, Index step, int64_t copies) const;
  Values addQuadPairs(const Step &step, ValueRange sums) const;

  LayerResults results;
  Value firstSums;

  /// The quads that are added in 16 bits, and whether even one could be.
  int64_t shortQuads = 0;
  bool isPairSafe = true;
};
} // namespace

PackedCodes::PackedCodes(KernelContext &context, WeightedOp op)
    : PackedProduct(context, findPackedWeights(op)),
      results(context, op, [&, bias = *matchConstant(op.getBias())](int64_t i) {
        return std::abs(bias.getAs<double>(i)) + boundPackedProducts(op);
      }) {
  const PackedLayout &layout = weights.layout;
  WindowWalk walk(context, op, layout.taps);
  input = walk.corners;
  stepBytes = PackedLayout::kGroup;
  if (layout.taps > 1) {
    Shape bytes = walk.getOffsets(layout.inputs, stepBytes);
    offsets = context.addParameters(
        Tensor::borrow(ElementKind::I64, std::ssize(bytes), bytes.data())
            .getBytes());
  }
  if (weights.bits == 4)
    expandedParts = sumsGroups(/*isExpanded=*/true) ? kQuads + 1 : kQuads;

  PackedWeights packed = *matchPackedWeights(findPackedWeights(op));
  if (hasShortSums()) {
    shortQuads = weights.bits == 4 ? kQuads : packed.countShortQuads();
    isPairSafe = shortQuads > 0;
  }

  keepsSumsInMemory = sumsGroups(/*isExpanded=*/true);

  // It then holds the parts of two quads, two short sums and the ones.
  if (shortQuads == 2)
    spareRegisters = 6;
  int64_t zeroPoint = getQuantParams(op.getInput()).zeroPoint -
                      (context.target.hasSignedDot ? 128 : 0);
  std::vector<int32_t> sums = packed.sumChannels();
  Tensor bias = *matchConstant(op.getBias());
  for (int64_t i = 0; i < layout.channels; ++i)
    sums[i] =
        static_cast<int32_t>(bias.getAs<int64_t>(i) - zeroPoint * sums[i]);
  firstSums = context.addParameters(
      Tensor::borrow(ElementKind::I32, std::ssize(sums), sums.data())
          .getBytes());
}

/// Fills each channel's lane with so many `copies` of its factor.
Value PackedCodes::loadFactors(const PanelLanes &lanes, Index step,
                               int64_t copies) const {
  Shape order;
  for (int64_t lane : llvm::seq(lanes.count))
    order.append(copies, lane);
  return b.convertIntegers(
      b.shuffle(weights.loadParameters(0, lanes, step), order), 32 / copies,
      /*isSigned=*/true);
}

Value PackedCodes::decode(const PanelLanes &lanes, Index step, int64_t part,
                          bool isExpanded) const {
  if (part == kQuads)
    return loadFactors(lanes, step, hasShortSums() ? 2 : 1);
  Value codes = weights.loadQuad(lanes, step, part);
  if (weights.bits == 8)
    return codes;
  codes = b.emit<arith::SubIOp>(
      codes, b.constant(codes.getType(), PackedLayout::kNibbleZero));
  if (sumsGroups(isExpanded))
    return codes;
  return b.emit<arith::MulIOp>(codes, loadFactors(lanes, step, 4));
}

/// Goes row by row, so that few short sums are live.
Values PackedCodes::addQuadPairs(const Step &step, ValueRange sums) const {
  auto vectors = static_cast<int64_t>(sums.size() / step.rows.size());
  Type type = getRegisterType(b.getI16Type());
  Values next(sums);
  for (int64_t first = 0; first < kQuads; first += 2) {
    Values parts;
    for (int64_t i : llvm::seq(2 * vectors))
      parts.push_back(step.getPart(i % vectors, first + i / vectors));
    Value *total = next.begin();
    for (Value row : step.rows) {
      Values own(vectors, b.constant(type, 0));
      for (int64_t quad : {0, 1}) {
        Value inputs = broadcastQuad(b.offset(row, 4 * (first + quad)));
        for (int64_t i : llvm::seq(vectors))
          own[i] =
              b.emit<DotOp>(type, own[i], inputs, parts[quad * vectors + i],
                            /*pairSafe=*/true);
      }
      for (Value sum : own) {
        *total =
            b.emit<DotOp>(total->getType(), *total, sum, b.constant(type, 1));
        ++total;
      }
    }
  }
  return next;
}

Values PackedCodes::addStep(const Step &step, ValueRange sums) const {
  if (shortQuads == 2)
    return addQuadPairs(step, sums);
  auto vectors = static_cast<int64_t>(sums.size() / step.rows.size());
  bool isByGroup = sumsGroups(step.isExpanded),
       isSigned = context.target.hasSignedDot;
  Type type =
      getRegisterType(b.getIntegerType(isByGroup && hasShortSums() ? 16 : 32));
  Values own =
      isByGroup ? Values(sums.size(), b.constant(type, 0)) : Values(sums);
  for (int64_t quad : llvm::seq(kQuads)) {
    Values parts;
    for (int64_t vector : llvm::seq(vectors))
      parts.push_back(step.getPart(vector, quad));
    Value *sum = own.begin();
    for (Value row : step.rows) {
      Value inputs = broadcastQuad(b.offset(row, 4 * quad));
      if (isSigned)
        inputs =
            b.emit<arith::XOrIOp>(inputs, b.constant(inputs.getType(), -128));
      for (Value part : parts) {
        *sum = b.emit<DotOp>(type, *sum, inputs, part, isPairSafe, isSigned);
        ++sum;
      }
    }
  }
  if (!isByGroup)
    return own;

  for (auto [number, sum, total] : llvm::enumerate(own, sums)) {
    Value factors =
        step.getPart(static_cast<int64_t>(number) % vectors, kQuads);
    sum =
        hasShortSums()
            ? b.emit<DotOp>(total.getType(), total, sum, factors)
            : b.emit<arith::AddIOp>(total, b.emit<arith::MulIOp>(sum, factors));
  }
  return own;
}

std::unique_ptr<PackedProduct> codegen::bindPackedCodes(KernelContext &context,
                                                        WeightedOp op) {
  return std::make_unique<PackedCodes>(context, op);
}
