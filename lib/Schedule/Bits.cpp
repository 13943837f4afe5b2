//===- Bits.cpp - What a binary kernel needs to count ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Schedule/Bits.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <bit>

using namespace qkit;

Tensor qkit::packBits(const Tensor &bits) {
  Shape shape(bits.getShape());
  int64_t length =
      std::exchange(shape.back(), llvm::divideCeilSigned(shape.back(), 8));
  Tensor packed(ElementKind::U8, shape);
  MutableArrayRef<uint8_t> bytes = packed.getValues<uint8_t>();
  llvm::fill(bytes, 0);
  const uint8_t *bit = bits.getValues<uint8_t>().data();
  for (; !bytes.empty(); bytes = bytes.drop_front(shape.back()))
    for (int64_t i = 0; i < length; ++i)
      bytes[i / 8] |= *bit++ << (i % 8);
  return packed;
}

std::string qkit::makeNibbleTables() {
  std::string tables;
  for (unsigned input = 0; input <= UINT8_MAX; ++input)
    for (unsigned nibble : {input % 16, input / 16})
      for (unsigned weights = 0; weights < 16; ++weights)
        tables.push_back(static_cast<char>(-std::popcount(nibble ^ weights)));
  return tables;
}

WindowClasses::WindowClasses(WindowAxis axis, int64_t inputSize,
                             int64_t outputSize) {
  for (int64_t output = 0; output < outputSize; ++output) {
    auto countBefore = [&](int64_t position) -> int64_t {
      return llvm::count_if(llvm::seq(axis.size), [&](int64_t tap) {
        return axis.locate(output, tap) < position;
      });
    };
    // The window only moves on, so a class never comes back.
    std::pair kept(countBefore(0), countBefore(inputSize));
    if (taps.empty() || taps.back() != kept)
      taps.push_back(kept);
    classOfOutput.push_back(static_cast<int32_t>(taps.size()) - 1);
  }
}

Tensor qkit::computeUnsignedBases(const Tensor &weights) {
  Tensor bases(ElementKind::I32, weights.getShape().front());
  for (int64_t output = 0; output < bases.size(); ++output)
    bases.getValues<int32_t>()[output] =
        llvm::sum_of(weights.slice(output, 1).getValues<uint8_t>(), int32_t{0});
  return bases;
}

Tensor qkit::computeSignedBases(const Tensor &weights,
                                const WindowClasses &rows,
                                const WindowClasses &columns) {
  ArrayRef<int64_t> shape = weights.getShape();
  int64_t outputs = shape[0], width = shape[2], taps = shape[1] * width;
  int64_t depth = shape[3];
  Tensor ones = computeUnsignedBases(weights.reshape({outputs * taps, depth}));
  Tensor bases(ElementKind::I32,
               {std::ssize(rows.taps), std::ssize(columns.taps), outputs});
  int32_t *base = bases.getValues<int32_t>().data();
  for (auto [top, bottom] : rows.taps) {
    for (auto [left, right] : columns.taps) {
      for (int64_t output = 0; output < outputs; ++output) {
        int64_t sum = taps * depth;
        for (int64_t tap = 0; tap < taps; ++tap)
          if (auto [y, x] = std::div(tap, width);
              y < top || y >= bottom || x < left || x >= right)
            sum += 2 * ones.getValues<int32_t>()[output * taps + tap] - depth;
        *base++ = static_cast<int32_t>(sum);
      }
    }
  }
  return bases;
}
