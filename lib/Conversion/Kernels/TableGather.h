//===- TableGather.h - Reading an axis through a table --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_TABLEGATHER_H
#define QKIT_CONVERSION_KERNELS_TABLEGATHER_H

#include "KernelContext.h"

namespace qkit::codegen {

/// Reads an input at the indices that a table lists for each index of an axis.
struct TableGather {
  /// `table` is the view of `i64` indices, which a kernel has computed.
  TableGather(KernelContext &context, AxisOp op, View table)
      : b(context.b), input(context.getView(op->getOperand(0))),
        offsets(std::move(table)),
        unit(std::exchange(input.strides[op.getAxis()], 0)) {}

  /// `sources` has `taps` indices for each index of the result.
  TableGather(KernelContext &context, AxisOp op, Shape sources, int64_t taps)
      : TableGather(context, op, {}) {
    if (unit.isStatic()) {
      for (int64_t &source : sources)
        source *= unit.getStatic();
      unit = 1;
    }
    offsets = addTable(
        context, op,
        Tensor::borrow(ElementKind::I64, std::ssize(sources), sources.data()),
        taps);
  }

  /// Returns the view of the first tap's entries, with the result's axes.
  static View viewTable(AxisOp op, Value table, ElementKind kind,
                        int64_t taps) {
    View view = {table, kind, Sizes(getShape(op->getResult(0)).size(), 0)};
    view.strides[op.getAxis()] = taps * getElementSize(kind);
    return view;
  }
  static View addTable(KernelContext &context, AxisOp op, const Tensor &entries,
                       int64_t taps) {
    return viewTable(op, context.addParameters(entries.getBytes()),
                     entries.getKind(), taps);
  }

  Value load(const Lanes &at, Index tap) const {
    auto loadFrom = [&](const Lanes &lanes) {
      View moved = input;
      moved.pointer =
          b.offset(input.pointer,
                   b.loadIndex(offsets.locate(b, lanes.start), tap) * unit);
      return moved.load(b, lanes);
    };
    return offsets.strides[at.axis] == 0 ? loadFrom(at) : at.gather(loadFrom);
  }

  CodeBuilder &b;
  View input, offsets;
  /// The bytes for which an entry of `offsets` stands.
  Size unit;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_TABLEGATHER_H
