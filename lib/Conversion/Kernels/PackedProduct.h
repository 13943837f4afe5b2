//===- PackedProduct.h - Multiplying by packed weights --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_PACKEDPRODUCT_H
#define QKIT_CONVERSION_KERNELS_PACKEDPRODUCT_H

#include "KernelContext.h"

#include "qkit/Numerics/PackedWeights.h"

namespace qkit::codegen {

/// Some neighbouring channels of one panel.
struct PanelLanes {
  Index panel, first;
  int64_t count;
};

/// The operands of a `PackedOp`, as a kernel sees them.
class PackedOperands {
public:
  PackedOperands(KernelContext &context, PackedOp op);

  Value locateGroup(Index panel, Index group) const {
    return codes.locate(b, {panel, group});
  }
  Value locateParameters(size_t number, Index panel, Index block) const {
    return parameters[number].locate(b, {panel, block});
  }

  /// Returns four codes of each channel, as bytes. A group has 8 such `quads`.
  Value loadQuad(const PanelLanes &lanes, Index group, int64_t quad) const;

  /// Returns the scales or the zero points of a block, in their own type.
  Value loadParameters(size_t number, const PanelLanes &lanes,
                       Index block) const;

  /// These return floats, and the defaults of `qkit.unpack` for what it lacks.
  Value loadScales(const PanelLanes &lanes, Index block) const;
  Value loadZeros(const PanelLanes &lanes, Index block) const;

  /// Returns the weights of one group of a channel, as floats.
  Value loadColumn(Index channel, Index first) const;

  PackedLayout layout;
  int64_t bits, block;
  View codes;
  SmallVector<View, 2> parameters;

private:
  Value loadFloats(size_t number, const PanelLanes &lanes, Index block,
                   double otherwise) const;

  CodeBuilder &b;
};

/// The arithmetic of a layer with packed weights. It goes through the depth in
/// *steps* of whole groups, and decodes the weights of a step into *parts*,
/// each of which is one vector for each vector of channels.
///
/// A few rows use each part as it is decoded. For more, a task *expands* some
/// panels into the thread's memory, and takes all its rows through those.
class PackedProduct {
public:
  PackedProduct(KernelContext &context, PackedOp op)
      : weights(context, op), context(context), b(context.b) {}
  PackedProduct(const PackedProduct &) = delete;
  PackedProduct &operator=(const PackedProduct &) = delete;
  virtual ~PackedProduct() = default;

  /// One step of a tile.
  struct Step {
    Index number;

    /// The inputs that exist, which are fewer only in a last step.
    int64_t inputs;
    bool isExpanded;

    /// For each row: its inputs of this step, and its notes.
    ValueRange rows, notes;
    function_ref<Value(int64_t vector, int64_t part)> getPart;
  };

  virtual Value decode(const PanelLanes &lanes, Index step, int64_t part,
                       bool isExpanded) const = 0;
  virtual Value loadFirstSums(const PanelLanes &lanes) const = 0;

  /// Takes and returns the `[row][vector]` sums.
  virtual Values addStep(const Step &step, ValueRange sums) const = 0;

  /// Takes whole sums through the epilogue.
  virtual void finish(const Lanes &lanes, Value sums) const = 0;

  /// Writes what all channels need to know of a row, in `noteBytes`.
  virtual void takeNotes(Value /*row*/, Value /*notes*/) const {}

  PackedOperands weights;

  /// From the coordinates of a result's row to its inputs.
  View input;

  /// For a convolution, the offset of each step in a row. Otherwise they are
  /// `stepBytes` apart.
  Value offsets;
  int64_t stepBytes = 0, stepGroups = 1, noteBytes = 0;

  /// Those of a last step that must not read past its row, or 0.
  int64_t lastInputs = 0;

  /// The parts of an expanded step, or 0 if the packed bytes do as well.
  int64_t expandedParts = 0;

  /// The registers that a tile needs beside its sums and one part.
  int64_t spareRegisters = 2;

  /// Whether a step's own sums take the registers. It has no `lastInputs` then.
  bool keepsSumsInMemory = false;

protected:
  /// Returns the four bytes at `pointer` in each lane.
  Value broadcastQuad(Value pointer) const {
    return b.reinterpret(
        b.splat(b.load(pointer, b.getI32Type()), context.target.lanes),
        b.getI8Type());
  }

  /// Returns a vector that fills a register.
  mlir::VectorType getRegisterType(Type element) const {
    return CodeBuilder::getVectorType(
        32 * context.target.lanes / element.getIntOrFloatBitWidth(), element);
  }

  /// Whether the target multiplies bytes into sums of 16 bits, as AVX2 does.
  /// Those hold a whole group of 4-bit codes, and are widened once for it.
  bool hasShortSums() const {
    return context.target.hasAvx2() && context.target.byteDotIntrinsic.empty();
  }

  KernelContext &context;
  CodeBuilder &b;
};

/// For a layer of codes, a float matmul, and a `qkit.block_matmul`.
std::unique_ptr<PackedProduct> bindPackedCodes(KernelContext &context,
                                               WeightedOp op);
std::unique_ptr<PackedProduct> bindPackedFloats(KernelContext &context,
                                                MatMulOp op);
std::unique_ptr<PackedProduct> bindPackedBlocks(KernelContext &context,
                                                BlockMatMulOp op);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_PACKEDPRODUCT_H
