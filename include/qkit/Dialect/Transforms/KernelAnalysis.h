//===- KernelAnalysis.h - Facts about kernels -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_KERNELANALYSIS_H
#define QKIT_DIALECT_TRANSFORMS_KERNELANALYSIS_H

#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/Transforms/KernelSizes.h"
#include "qkit/Schedule/Layer.h"

namespace qkit {

/// Returns whether `op` may be in the epilogue of `anchor`.
bool canFollow(Operation *anchor, Operation *op);

/// Returns whether `operand` is the weights or bias of a layer, which its
/// kernel packs.
bool isParameter(mlir::OpOperand &operand);

/// Checks that a fused model, which is well formed, is also one that the back
/// ends support.
FailureOr<KernelSizes> verifyCompilable(FuncOp function);

/// Checks that a model is compilable, and has a target, a chunk and schedules.
FailureOr<KernelSizes> verifyScheduled(FuncOp function);

/// Returns the target of a scheduled model.
const Target &getTarget(FuncOp function);

/// Returns the number of samples that go through a scheduled model at a time.
int64_t getChunk(FuncOp function);

/// Returns the shape of a tensor in the workspace, where bits are packed and an
/// image has `halo` around it.
Sizes getWorkspaceShape(Value tensor, KernelSizes &sizes,
                        ArrayRef<int64_t> halo);
/// Returns the shape of the memory that `buffer` gives `tensor`, which for a
/// ring is that of whole images.
Sizes getBufferShape(Value tensor, KernelSizes &sizes, BufferAttr buffer);
Size getBufferBytes(Value tensor, KernelSizes &sizes, BufferAttr buffer);

/// Returns whether a planned kernel writes its result into that of a concat.
bool writesIntoConcat(KernelOp kernel);

/// Returns whether a scheduled kernel is a convolution whose input should have
/// pixels of whole words: an asynchronous copy takes at least four bytes.
bool copiesPixelsInWords(KernelOp kernel);

/// For a GPU's depthwise or pointwise layer with long pixels, returns the
/// channels that make them whole sectors, which are written and read without
/// waste. For any other kernel, returns 0.
int64_t countSectorChannels(KernelOp kernel);

/// Returns whether `op` takes a few planes of pixels to NHWC.
bool isPictureTranspose(Operation *op);

/// Returns whether the next kernel alone reads this one's result, and could do
/// so through a ring of rows.
bool canStream(KernelOp kernel);
inline bool streams(KernelOp kernel) {
  return kernel.getBuffer() && kernel.getBufferAttr().getSpace() == Space::Ring;
}

/// The scratch memory of a scheduled `qkit.batch_matmul`. A *step* is one float
/// along the depth, or two codes less their zero point, as `i16`.
struct ProductLayout {
  ProductLayout(BatchMatMulOp op, KernelSizes &sizes);

  Size getRowsOffset() const;
  Size getSize() const {
    return getRowsOffset() + (rows.empty() ? 0 : 2 * multiply(rows));
  }

  Size steps;
  int64_t blockColumns;
  /// The right operand in steps, `[..., block, step, column]`, padded with
  /// zeros.
  Sizes panels;
  /// The left operand in `i16`, or no shape if it is in whole steps as it is.
  Sizes rows;
};

/// The scratch memory of a scheduled `qkit.attention`, which has its keys and
/// values as codes. Each part has the shape `[B, heads, keys, words]`, with the
/// keys padded to whole blocks.
struct AttentionLayout {
  static constexpr int64_t kBlock = 16;

  /// A GPU pads keys and channels to this many, which one `mma` takes, and has
  /// each block of codes in the order of a warp's lanes.
  static constexpr int64_t kGpuBlock = 32;

  /// A step is a float. Within a block, the keys' codes are in the order
  /// `[word, key]`. Those of the values are `[pair of keys, channel, key]`, as
  /// `i16`, with the channels padded to a whole block too.
  enum Part : uint8_t { KeySteps, KeyCodes, ValueSteps, ValueCodes, End };

  AttentionLayout(AttentionOp op, KernelSizes &sizes);

  Size getOffset(Part part) const;

  /// The codes in a word of a key or a query: 4 if the target multiplies bytes,
  /// and otherwise 2.
  int64_t depth;
  std::array<Sizes, End> shapes;
};

/// Returns the taps of each index of a resized axis that is not static, which
/// the kernel lists in its scratch memory. For a static axis, this is 0.
int64_t countFreeTaps(ResizeOp op);

/// Returns the bytes that a kernel keeps from one phase to the next.
Size getScratchBytes(KernelOp kernel, KernelSizes &sizes);

/// Returns the bytes that the plan must find for a buffer. They are static if
/// it has a fixed place, with room for a whole chunk.
Size getPlannedBytes(const Size &bytes, FuncOp function);
/// Returns, for each slot of a planned model, the bytes that it must be able to
/// hold. The last may be only a margin, which kernels read and discard.
SmallVector<Sizes, 0> getSlots(FuncOp function, KernelSizes &sizes);

/// Returns the bytes of the weights of a kernel's layer, or 0 if it has none.
int64_t countWeightBytes(KernelOp kernel);

/// Returns the padding that a layer reads from its input's halo, or nothing.
Shape getNeededHalo(LayerOp op);

/// Describes the anchor of a compilable kernel, for so many samples at a time.
Layer describeLayer(LayerOp op, KernelSizes &sizes, int64_t samples);
/// The same, for a result of that shape.
Layer describeLayer(LayerOp op, Shape result);

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_KERNELANALYSIS_H
