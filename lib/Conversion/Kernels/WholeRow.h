//===- WholeRow.h - A row that one task has to itself ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_WHOLEROW_H
#define QKIT_CONVERSION_KERNELS_WHOLEROW_H

#include "Row.h"

namespace qkit::codegen {

/// A row that one task has to itself. Each partial result is one lane.
class WholeRow final : public Row {
public:
  using Row::Row;

  Value fold(Type type, double identity, Order, Terms getTerms,
             Combine combine) const override {
    int64_t width = countPartials(length);
    Value identities =
        b.constant(CodeBuilder::getVectorType(width, type), identity);
    Value partials = b.reduceSpans(
        length, width, identities,
        [&](const Span &span, ValueRange sofar) -> Values {
          Value terms = getTerms(toPiece(span));
          if (span.valid)
            terms = b.keepLanes(terms, span.valid, identities);
          return {combine(
              sofar[0],
              b.padLanes(terms, width, b.constant(terms.getType(), identity)))};
        })[0];
    return foldLanes(partials, combine);
  }

  void forEachPiece(function_ref<void(const Piece &)> body) const override {
    b.forEachSpan(length, kPartials,
                  [&](const Span &span) { body(toPiece(span)); });
  }

private:
  static Piece toPiece(const Span &span) {
    return {.start = span.start, .count = span.count, .valid = span.valid};
  }
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_WHOLEROW_H
