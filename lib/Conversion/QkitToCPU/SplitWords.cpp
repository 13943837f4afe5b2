//===- SplitWords.cpp - 16-bit inputs as two planes of bytes --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "SplitWords.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

SplitWords::SplitWords(KernelContext &context, const Layer &layer)
    : b(context.b) {
  Layer shifted = layer;
  shifted.input.zeroPoint -= INT16_MIN;
  bool isLong = !layer.sumsFit(32);
  Tensor sums(isLong ? ElementKind::I64 : ElementKind::I32,
              layer.getChannels());
  for (int64_t channel = 0; channel < sums.size(); ++channel) {
    int64_t sum = shifted.getFirstSum(channel);
    if (isLong)
      sums.getValues<int64_t>()[channel] = sum;
    else
      sums.getValues<int32_t>()[channel] = static_cast<int32_t>(sum);
  }
  firstSums = {context.addParameters(sums.getBytes()),
               sums.getKind(),
               {getElementSize(sums.getKind())}};
}

void SplitWords::split(Value words, Value low, Value high) const {
  Type type = CodeBuilder::getVectorType(kLanes, b.getI16Type());
  auto narrow = [&](Value wide) {
    return b.convertIntegers(wide, 8, /*isSigned=*/false);
  };
  Value all = b.load(words, type);
  b.store(low, narrow(all));
  Value upper = narrow(b.emit<arith::ShRUIOp>(all, b.constant(type, 8)));
  b.store(high,
          b.emit<arith::XOrIOp>(upper, b.constant(upper.getType(), INT8_MIN)));
}

Value SplitWords::join(Index channel, Value low, Value high) const {
  Value first = firstSums.load(
      b, Lanes::alongLastAxis(channel, CodeBuilder::countLanes(low)));
  auto widen = [&](Value sums) {
    return b.convertIntegers(sums, countBits(firstSums.kind),
                             /*isSigned=*/true);
  };
  high = b.emit<arith::ShLIOp>(widen(high), b.constant(first.getType(), 8));
  return b.emit<arith::AddIOp>(b.emit<arith::AddIOp>(first, widen(low)), high);
}
