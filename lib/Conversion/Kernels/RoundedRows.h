//===- RoundedRows.h - Codes and a step for each short row ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_ROUNDEDROWS_H
#define QKIT_CONVERSION_KERNELS_ROUNDEDROWS_H

#include "KernelContext.h"

namespace qkit::codegen {

using Combine = function_ref<Value(Value, Value)>;

template <typename Op>
auto combineBy(CodeBuilder &b) {
  return [&b](Value lhs, Value rhs) { return b.emit<Op>(lhs, rhs); };
}

/// Combines the parts of a vector, until it has that many lanes.
Value narrow(CodeBuilder &b, Value vector, int64_t lanes, Combine combine);

/// Returns a vector with a lane for each of `vectors`, in which all lanes of
/// that have been combined. They share their shuffles, so each takes about
/// three instructions. The last is repeated up to a power of 2.
Value foldEach(CodeBuilder &b, Values vectors, Combine combine);

/// Returns the floats of one row, with zeros up to a multiple of `lanes`.
Value loadPaddedRow(CodeBuilder &b, const View &view, Indices row,
                    int64_t width, int64_t lanes);

/// What `qkit.round_rows` finds for some rows, with a lane for each. A factor
/// takes a row to its codes.
struct RowScales {
  static RowScales find(KernelContext &context, ValueRange rows);

  /// Takes the `emitMagnitudeBits` of each row's largest element.
  static RowScales ofLargest(CodeBuilder &b, Value bits);

  Value steps, factors;
};

/// Returns `i32` whose low bits are the codes of `row`, plus `offset`.
Value roundRow(CodeBuilder &b, Value row, Value factor, int offset = 0);

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_ROUNDEDROWS_H
