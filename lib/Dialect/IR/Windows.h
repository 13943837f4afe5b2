//===- Windows.h - The shapes of ops with a sliding window ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_WINDOWS_H
#define QKIT_DIALECT_IR_WINDOWS_H

#include "qkit/Dialect/IR/SizeAnalysis.h"

namespace qkit {

/// Where an image, or a convolution's weights, have each axis.
struct Axes {
  explicit Axes(Layout layout)
      : rows(layout == Layout::NHWC ? 1 : 2), columns(rows + 1),
        channels(layout == Layout::NHWC ? 3 : 1) {}
  int64_t rows, columns, channels;
};

template <typename Op>
Window makeWindow(Op op, ArrayRef<int64_t> input, ArrayRef<int64_t> kernel,
                  ArrayRef<int64_t> dilations) {
  auto makeAxis = [&](int i) {
    WindowAxis axis = {kernel[i], op.getStrides()[i], dilations[i],
                       op.getPads()[i], op.getPads()[i + 2]};
    int64_t size = input[Axes(op.getLayout()).rows + i];
    // No size has more padding than this one.
    if (size == kDynamic)
      size = 1;
    if (!op.getAutoPad() || axis.size == kDynamic)
      return axis;
    int64_t lastStart = (size - 1) / axis.stride * axis.stride;
    int64_t total = std::max<int64_t>(lastStart + axis.getSpan() - size, 0);
    axis.padBefore = (total + (op.getAutoPad() == AutoPad::SameLower)) / 2;
    axis.padAfter = total - axis.padBefore;
    return axis;
  };
  return {makeAxis(0), makeAxis(1)};
}

/// Returns the input's sizes with the counts of windows as its rows and
/// columns.
template <typename Op>
FailureOr<Sizes> countWindows(Op op, bool ceilMode, SizeAnalysis &analysis) {
  // conv (C6)
  if (op.getAutoPad() && *llvm::max_element(op.getPads()) > 0)
    return op.emitOpError("expects either auto_pad or pads, but got both");

  Sizes sizes = analysis.getSizes(op.getInput());
  Axes axes(op.getLayout());
  Window window = op.getWindow();
  for (auto [index, axis] : {std::pair(axes.rows, window.rows),
                             std::pair(axes.columns, window.columns)}) {
    Size &size = sizes[index];
    if (op.getAutoPad()) {
      if (!analysis.requireAtMost(1, size))
        return op.emitOpError(
            "expects the window to fit, but an axis is empty");
      size = size.ceilDiv(axis.stride);
      continue;
    }
    // conv (C5)
    Size padded = size + (axis.padBefore + axis.padAfter);
    Size slack = padded - axis.getSpan() + (ceilMode ? axis.stride - 1 : 0);
    if (!analysis.requireAtMost(0, slack) || !analysis.requireAtMost(1, size))
      return op.emitOpError("expects the window to fit, but it spans ")
             << axis.getSpan() << " of a padded size of " << padded.format();
    Size count = slack.floorDiv(axis.stride) + 1;
    size = ceilMode ? count.min((size + axis.padBefore).ceilDiv(axis.stride))
                    : count;
  }
  return sizes;
}

} // namespace qkit

#endif // QKIT_DIALECT_IR_WINDOWS_H
