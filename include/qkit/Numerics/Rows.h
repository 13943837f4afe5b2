//===- Rows.h - The fused rows of a table ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_ROWS_H
#define QKIT_NUMERICS_ROWS_H

#include "qkit/Numerics/Tensor.h"
#include "qkit/Runtime/ThreadPool.h"

namespace qkit {

/// The layout that `qkit.rowwise_quantize` defines: codes, a scale and a bias.
struct RowFormat {
  int64_t bits, width;

  /// Fails, saying why, unless rows of `rowBytes` hold `width` codes. Without a
  /// `width`, they hold as many as fit.
  static Expected<RowFormat> fromBytes(int64_t bits, int64_t rowBytes,
                                       std::optional<int64_t> width);

  int64_t getLargestCode() const { return (1 << bits) - 1; }
  int64_t getCodeBytes() const { return (width * bits + 7) / 8; }
  /// That of the scale and of the bias.
  ElementKind getScaleKind() const {
    return bits == 8 ? ElementKind::F32 : ElementKind::F16;
  }
  int64_t getRowBytes() const {
    return getCodeBytes() + 2 * getElementSize(getScaleKind());
  }
};

/// Fails unless codes may have that many bits, with or without `searchRanges`.
llvm::Error checkRowBits(int64_t bits, bool searches);

/// Returns the SQNR, in dB, that three columns in four keep if the rows of
/// `floats` get that many bits. What all rows share is no signal. Of a long
/// table, it reads some thousands of rows.
double estimateColumnSqnr(const Tensor &floats, int64_t bits);

/// Looks for a scale and bias that give a row less squared error than those of
/// its extremes, and rewrites the row if it finds them. `packed` is what
/// `qkit.rowwise_quantize` made of `floats`, with 4 or 2 bits.
void searchRanges(const Tensor &floats, const Tensor &packed, RowFormat format,
                  ThreadPool &pool);

} // namespace qkit

#endif // QKIT_NUMERICS_ROWS_H
