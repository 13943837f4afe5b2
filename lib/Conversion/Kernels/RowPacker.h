//===- RowPacker.h - The arithmetic of fusing a row -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_ROWPACKER_H
#define QKIT_CONVERSION_KERNELS_ROWPACKER_H

#include "KernelContext.h"

namespace qkit::codegen {

/// The steps of `qkit.rowwise_quantize`. A target puts loops around them.
class RowPacker {
public:
  RowPacker(KernelContext &context, RowwiseQuantizeOp op)
      : format(op.getFormat()), input(context.getView(op.getInput())),
        context(context), b(context.b),
        rows(context.sizes.getSizes(op).front()) {}

  /// Returns `i32`s in the order of some elements. -0 comes before +0, and a
  /// NaN beyond the infinity of its sign.
  Value loadKeys(Index row, Index column, int64_t count) const;

  /// What turns a row's values into steps.
  struct Grid {
    Value bias, inverse;
  };
  /// Takes a row's least and greatest key. Where `writes` holds, it stores the
  /// scale and bias, and reports a row that cannot be packed.
  Grid writeHeader(Index row, Value least, Value greatest, Value writes);
  /// `column` must start a byte.
  void writeCodes(Index row, Index column, int64_t count, Grid grid) const;

  RowFormat format;
  View input;

private:
  Value load(Index row, Index column, int64_t count) const {
    return b.convertFloats(
        input.load(b, Lanes::alongLastAxis({row, column}, count)),
        ElementKind::F32);
  }
  Value constant(double value) const {
    return b.constant(b.getF32Type(), value);
  }
  Value packCodes(Value steps) const;
  void reportRow(Index row, Value min, Value max);

  KernelContext &context;
  CodeBuilder &b;
  Size rows;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_ROWPACKER_H
