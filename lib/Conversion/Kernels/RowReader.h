//===- RowReader.h - Reading a table's rows as floats ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_ROWREADER_H
#define QKIT_CONVERSION_KERNELS_ROWREADER_H

#include "KernelContext.h"

namespace qkit::codegen {

/// Reads a table, fused or not, in vectors of floats.
class RowReader {
public:
  /// Eight codes fill whole bytes at any width. Where a row has fewer left, the
  /// rest of the vector comes from its own scale and bias, and is dropped.
  static constexpr int64_t kLanes = 8;

  /// Its vectors have `lanes`, which is `kLanes` or twice that.
  RowReader(KernelContext &context, TableOp op, int64_t lanes = kLanes);

  bool isFused() const { return format.has_value(); }
  int64_t getRowBytes() const { return table.strides.front().getStatic(); }
  int64_t getElementBits() const {
    return format ? format->bits : countBits(table.kind);
  }

  Value locate(Index row) const {
    return b.offset(table.pointer, row * stride);
  }
  /// Returns those of a fused row, each in all lanes.
  std::pair<Value, Value> loadScaleAndBias(Value row) const;
  /// Returns where a column lies in a row, if it is a multiple of `kLanes`, or
  /// on a GPU of 4.
  Index getOffset(Index column) const {
    return isOnGpu ? column / 4 * (getElementBits() / 2)
                   : column / kLanes * getElementBits();
  }
  /// Returns `count` codes or floats from `first` on, in the first lanes.
  Value load(Value first, int64_t count) const;

  int64_t lanes;

private:
  Value loadCodes(Value first, int64_t count) const;

  CodeBuilder &b;
  View table;
  std::optional<RowFormat> format;
  bool isOnGpu;
  /// The bytes of a row. For a CPU, LLVM would turn a constant into three
  /// instructions. A GPU needs one, to know how rows are aligned.
  Value stride;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_ROWREADER_H
