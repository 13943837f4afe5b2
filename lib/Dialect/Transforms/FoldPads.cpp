//===- FoldPads.cpp - Let windows pad their own input ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "Reshapes.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

using namespace mlir;
using namespace qkit;

static PadOp matchZeroPad(Value tensor) {
  auto pad = tensor.getDefiningOp<PadOp>();
  return pad && pad.getBorder() == Border::Zero && pad.getSizes().empty()
             ? pad
             : nullptr;
}

/// Returns the `pads` with which `op` could read the input of `pad`.
template <typename Op>
static std::optional<Shape> addPads(Op op, PadOp pad) {
  int64_t rows = op.getLayout() == Layout::NHWC ? 1 : 2;
  int64_t side = static_cast<int64_t>(pad.getAxis()) - rows;
  if (side != 0 && side != 1)
    return std::nullopt;
  if (op.getAutoPad() &&
      ShapedType::isDynamicShape(getShape(op.getInput()).slice(rows, 2)))
    return std::nullopt;
  Window window = op.getWindow();
  Shape pads = {window.rows.padBefore, window.columns.padBefore,
                window.rows.padAfter, window.columns.padAfter};
  pads[side] += pad.getPads()[0];
  pads[side + 2] += pad.getPads()[1];
  if (*llvm::max_element(pads) > (1 << 20))
    return std::nullopt;
  return pads;
}

template <typename Op>
static void absorbPad(Op op, PadOp pad, ArrayRef<int64_t> pads) {
  op.getInputMutable().assign(pad.getInput());
  op.removeAutoPadAttr();
  op.setPads(pads);
}

static LogicalResult foldIntoConv(ConvOp op, PatternRewriter &rewriter) {
  PadOp pad = matchZeroPad(op.getInput());
  std::optional<Shape> pads = pad ? addPads(op, pad) : std::nullopt;
  if (!pads)
    return failure();
  rewriter.modifyOpInPlace(op, [&] { absorbPad(op, pad, *pads); });
  return success();
}

/// The zeros count towards a mean, so any padding of the pool's own must too.
static LogicalResult foldIntoPool(AvgPoolOp op, PatternRewriter &rewriter) {
  PadOp pad = matchZeroPad(op.getInput());
  bool hasPads = op.getAutoPad() || *llvm::max_element(op.getPads()) > 0;
  if (!pad || !op.getKernel() || op.getCeilMode() ||
      (hasPads && !op.getCountPads()))
    return failure();
  std::optional<Shape> pads = addPads(op, pad);
  if (!pads)
    return failure();
  for (auto [index, size] : llvm::enumerate(*pads))
    if (size >= (*op.getKernel())[index % 2])
      return failure();
  rewriter.modifyOpInPlace(op, [&] {
    absorbPad(op, pad, *pads);
    op.setCountPads(true);
  });
  return success();
}

/// `recast(pad(x))` is `pad(recast(x))`, if the zero point stays.
static LogicalResult padAfterRecast(RecastOp op, PatternRewriter &rewriter) {
  PadOp pad = matchZeroPad(op.getInput());
  if (!pad || !isActivationCode(getElementType(pad)) ||
      getQuantParams(pad).zeroPoint != getQuantParams(op).zeroPoint)
    return failure();
  Value codes = recreate(rewriter, op, pad.getInput(),
                         withElementType(pad.getInput(), getElementType(op)));
  rewriter.replaceOp(op, recreate(rewriter, pad, codes, op.getType()));
  return success();
}

/// Pads the images that a 1-D window reads, rather than the signal.
static LogicalResult padAfterUnsqueeze(ReshapeOp op, PatternRewriter &rewriter,
                                       SizeAnalysis &analysis) {
  Value signal = matchUnsqueeze(op, kRowAxis, analysis);
  PadOp pad = signal ? matchZeroPad(signal) : nullptr;
  if (!pad || pad.getAxis() != kRowAxis ||
      !llvm::any_of(op->getUsers(), llvm::IsaPred<ConvOp, AvgPoolOp>))
    return failure();
  Value images =
      unsqueeze(rewriter, op.getLoc(), pad.getInput(), kRowAxis, analysis);
  Value padded = recreate(rewriter, pad, images, op.getType());
  padded.getDefiningOp<PadOp>().setAxis(kRowAxis + 1);
  rewriter.replaceOp(op, padded);
  return success();
}

void qkit::populateFoldPadPatterns(RewritePatternSet &patterns,
                                   SizeAnalysis &analysis) {
  patterns.add(foldIntoConv);
  patterns.add(foldIntoPool);
  patterns.add(padAfterRecast);
  addPattern(patterns, padAfterUnsqueeze, analysis);
}
