//===- StripWalk.h - From strips to pixels --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_STRIPWALK_H
#define QKIT_CONVERSION_QKITTOCPU_STRIPWALK_H

#include "../Kernels/KernelContext.h"

#include "qkit/Schedule/Strips.h"

namespace qkit::codegen {

struct Strip {
  /// The coordinates of its span, and the position of its first row.
  Indices span;
  Index first;
  /// It owns `count` rows after the first `skipped`. The last strip of a span
  /// moves back, so as to read nothing past the end.
  Index skipped, count;
};

/// Emits the arithmetic of `Strips`.
class StripWalk : public Strips {
public:
  /// `corners` leads from a pixel of the result to its input.
  StripWalk(KernelContext &context, LayerOp op, const View &corners,
            int64_t mostRows);

  Index countStrips(CodeBuilder &b) const;
  /// A strip past the last repeats that, and owns no row.
  Strip findStrip(Index number) const;
  /// Returns coordinates that lead to the input of the strip's first row.
  Indices getStart(const Strip &strip) const;
  /// Returns the coordinates of a row, and whether the strip owns a pixel
  /// there.
  std::pair<Indices, Value> findPixel(const Strip &strip, Index row) const;

private:
  bool hasPixelsInOrder(const View &view, size_t axes) const;
  Index getLength(CodeBuilder &b) const;
  Indices getSpans(CodeBuilder &b) const;

  /// That of the result, without the channels.
  Sizes shape;
  /// Whether no tensor has gaps in a span. A position can then stand for the
  /// last coordinate, which saves the divisions.
  bool isDense;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOCPU_STRIPWALK_H
