//===- PackedScales.cpp - Packed weights with float scales ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "PackedProduct.h"

#include "Epilogue.h"
#include "Floats.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

static constexpr int64_t kGroup = PackedLayout::kGroup, kQuads = kGroup / 4;

namespace {
/// A float matmul. A step is a group, with a part for each weight.
class PackedFloats : public PackedProduct {
public:
  PackedFloats(KernelContext &context, MatMulOp op);

  Value decode(const PanelLanes &lanes, Index step, int64_t part,
               bool isExpanded) const override;
  Value loadFirstSums(const PanelLanes &lanes) const override {
    return b.load(
        b.offset(bias, (lanes.panel * PackedLayout::kPanel + lanes.first) * 4),
        getRegisterType(b.getF32Type()));
  }
  Values addStep(const Step &step, ValueRange sums) const override;
  void finish(const Lanes &lanes, Value sums) const override {
    epilogue.emit(lanes, sums);
  }

private:
  Epilogue epilogue;
  Value bias;
};

/// A `qkit.block_matmul`. A step is a block. Its parts are its quads, its zero
/// points and its scales. A row's notes are minus the sum of each block.
class PackedBlocks : public PackedProduct {
public:
  PackedBlocks(KernelContext &context, BlockMatMulOp op);

  Value decode(const PanelLanes &lanes, Index step, int64_t part,
               bool isExpanded) const override;
  Value loadFirstSums(const PanelLanes &) const override {
    return b.constant(getRegisterType(b.getF32Type()), 0);
  }
  Values addStep(const Step &step, ValueRange sums) const override;
  void finish(const Lanes &lanes, Value sums) const override {
    epilogue.emit(lanes, sums);
  }
  void takeNotes(Value row, Value notes) const override;

private:
  Values addGroup(const Step &step, int64_t group, ValueRange sums) const;

  Epilogue epilogue;
  int64_t quads = weights.block / 4;
};
} // namespace

PackedFloats::PackedFloats(KernelContext &context, MatMulOp op)
    : PackedProduct(context, findPackedWeights(op)), epilogue(context) {
  input = context.getView(op.getInput());
  stepBytes = 4 * kGroup;
  lastInputs = weights.layout.inputs % kGroup;
  expandedParts = kGroup;
  std::string bytes = matchConstant(op.getBias())->getBytes().str();
  bytes.resize(weights.layout.countPanels() * PackedLayout::kPanel * 4);
  bias = context.addParameters(bytes);
}

Value PackedFloats::decode(const PanelLanes &lanes, Index step, int64_t part,
                           bool) const {
  // A lane's word is shifted until the code is at one end.
  int64_t inLine = part % (kGroup / weights.bits),
          low = 8 * (inLine % 4) + (inLine & 4);
  Value line = b.offset(weights.locateGroup(lanes.panel, step),
                        lanes.first * 4 + part * weights.bits / kGroup *
                                              PackedLayout::kLineBytes);
  Type type = getRegisterType(b.getI32Type());
  auto number = [&](int64_t value) {
    return b.constant(type, static_cast<double>(value));
  };
  Value codes = b.load(line, type);
  codes = weights.bits == 4
              ? b.emit<arith::AndIOp>(
                    b.emit<arith::ShRUIOp>(codes, number(low)), number(15))
              : b.emit<arith::ShRSIOp>(
                    b.emit<arith::ShLIOp>(codes, number(24 - low)), number(24));

  Index block = (step * kGroup + part / 16 * 16) / weights.block;
  Floats floats = {
      b, b.emit<arith::SIToFPOp>(getRegisterType(b.getF32Type()), codes)};
  return ((floats - weights.loadZeros(lanes, block)) *
          weights.loadScales(lanes, block))
      .value;
}

Values PackedFloats::addStep(const Step &step, ValueRange sums) const {
  auto vectors = static_cast<int64_t>(sums.size() / step.rows.size());
  Values next(sums);
  for (int64_t k : llvm::seq(step.inputs)) {
    Values parts;
    for (int64_t vector : llvm::seq(vectors))
      parts.push_back(step.getPart(vector, k));
    Value *sum = next.begin();
    for (Value row : step.rows) {
      Floats x = {
          b, b.splatLike(b.load(b.offset(row, 4 * k), b.getF32Type()), *sum)};
      for (Value part : parts) {
        *sum = x.fma(part, *sum).value;
        ++sum;
      }
    }
  }
  return next;
}

PackedBlocks::PackedBlocks(KernelContext &context, BlockMatMulOp op)
    : PackedProduct(context, op), epilogue(context) {
  input = context.getView(op.getInput());
  stepBytes = input.strides.end()[-2].getStatic();
  stepGroups = weights.block / kGroup;
  noteBytes = 4 * op.getDepth() / weights.block;
  expandedParts = quads + 2;
  spareRegisters = 5;
  keepsSumsInMemory = true;
}

void PackedBlocks::takeNotes(Value row, Value notes) const {
  Type bytes = CodeBuilder::getVectorType(weights.block, b.getI8Type());
  b.loop(0, noteBytes / 4, 1, [&](Index block) {
    Value codes = b.load(b.offset(row, block * stepBytes), bytes);

    // Up to 256 codes add up within 16 bits.
    Value sum = vector::ReductionOp::create(
        b, vector::CombiningKind::ADD,
        b.convertIntegers(codes, 16, /*isSigned=*/true));
    Floats total = {
        b, b.emit<arith::SIToFPOp>(
               b.getF32Type(), b.emit<arith::ExtSIOp>(b.getI32Type(), sum))};
    b.store(b.offset(notes, block * 4), (-total).value);
  });
}

Value PackedBlocks::decode(const PanelLanes &lanes, Index step, int64_t part,
                           bool) const {
  if (part < quads)
    return weights.loadQuad(lanes, step * stepGroups + part / kQuads,
                            part % kQuads);
  return part == quads ? weights.loadZeros(lanes, step)
                       : weights.loadScales(lanes, step);
}

/// Here the weights are the unsigned operand.
Values PackedBlocks::addGroup(const Step &step, int64_t group,
                              ValueRange sums) const {
  auto vectors = static_cast<int64_t>(sums.size() / step.rows.size());
  Type type = getRegisterType(b.getIntegerType(hasShortSums() ? 16 : 32));
  Values own =
      hasShortSums() ? Values(sums.size(), b.constant(type, 0)) : Values(sums);
  for (int64_t quad : llvm::seq(kQuads * group, kQuads * (group + 1))) {
    Values parts;
    for (int64_t vector : llvm::seq(vectors))
      parts.push_back(step.getPart(vector, quad));
    Value *sum = own.begin();
    for (Value row : step.rows) {
      Value inputs = broadcastQuad(b.offset(row, 4 * quad));
      for (Value part : parts) {
        *sum = b.emit<DotOp>(type, *sum, part, inputs, /*pairSafe=*/true,
                             context.target.hasSignedDot);
        ++sum;
      }
    }
  }
  if (hasShortSums())
    for (auto [sum, total] : llvm::zip_equal(own, sums))
      sum = b.emit<DotOp>(total.getType(), total, sum, b.constant(type, 1));
  return own;
}

Values PackedBlocks::addStep(const Step &step, ValueRange sums) const {
  Values products(sums.size(), b.constant(getRegisterType(b.getI32Type()), 0));
  for (int64_t group : llvm::seq(stepGroups))
    products = addGroup(step, group, products);

  auto broadcast = [&](Value pointer) -> Floats {
    return {b, b.splatLike(b.load(pointer, b.getF32Type()), sums.front())};
  };
  auto vectors = static_cast<int64_t>(sums.size() / step.rows.size());
  Values next;
  for (auto [row, notes] : llvm::zip_equal(step.rows, step.notes)) {
    Floats minusSum = broadcast(b.offset(notes, step.number * 4)),
           own = broadcast(b.offset(row, weights.block));
    for (int64_t vector : llvm::seq(vectors)) {
      Value total = sums[next.size()];
      Floats steps = minusSum.fma(
          step.getPart(vector, quads),
          b.emit<arith::SIToFPOp>(total.getType(), products[next.size()]));
      next.push_back(
          steps.fma(own * step.getPart(vector, quads + 1), total).value);
    }
  }
  return next;
}

std::unique_ptr<PackedProduct> codegen::bindPackedFloats(KernelContext &context,
                                                         MatMulOp op) {
  return std::make_unique<PackedFloats>(context, op);
}

std::unique_ptr<PackedProduct> codegen::bindPackedBlocks(KernelContext &context,
                                                         BlockMatMulOp op) {
  return std::make_unique<PackedBlocks>(context, op);
}
