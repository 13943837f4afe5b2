//===- Patches.cpp - What a layer's weights are multiplied by -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Patches.h"

using namespace qkit;

Patches::Patches(WeightedOp op, int64_t inputCount, bool keepsSome)
    : op(op), inputCount(inputCount), keepsSome(keepsSome) {}

void Patches::measure(ArrayRef<int64_t> inputShape) {
  channels = inputShape.back();
  images = countElements(inputShape.drop_back());
  if (auto conv = llvm::dyn_cast<ConvOp>(*op)) {
    window = conv.getWindowOn(inputShape);
    images = inputShape[0];
    height = inputShape[1];
    width = inputShape[2];
    rows = window.rows.countWindows(height);
    columns = window.columns.countWindows(width);
  }
  length = window.rows.size * window.columns.size * channels;
  inputSum.resize(countElements(inputShape));

  // Enough to estimate correlations, and few enough to do so in a moment.
  constexpr int64_t kValues = 1 << 23, kFewest = 2048, kMost = 8192;
  int64_t wanted = keepsSome ? std::clamp(kValues / length, kFewest, kMost) : 0;
  keptPerInput = std::min(llvm::divideCeilSigned(wanted, inputCount),
                          images * rows * columns);
  kept = Tensor(ElementKind::F32,
                {keptPerInput * inputCount, length / channels, channels});
}

template <typename T>
void Patches::read(ArrayRef<T> input, int64_t patch,
                   MutableArrayRef<T> values) const {
  auto [line, column] = std::div(patch, columns);
  auto [image, row] = std::div(line, rows);
  T *next = values.data();
  for (int64_t i = 0; i < window.rows.size; ++i) {
    for (int64_t j = 0; j < window.columns.size; ++j, next += channels) {
      int64_t y = window.rows.locate(row, i),
              x = window.columns.locate(column, j);
      if (y < 0 || y >= height || x < 0 || x >= width)
        std::fill_n(next, channels, 0);
      else
        std::copy_n(&input[((image * height + y) * width + x) * channels],
                    channels, next);
    }
  }
}

void Patches::add(const Tensor &input) {
  if (added == 0)
    measure(input.getShape());
  ArrayRef<float> values = input.getValues<float>();
  for (auto [sum, value] : llvm::zip_equal(inputSum, values))
    sum += value;

  // One from each of some even stretches, and not the same one for each input.
  int64_t count = images * rows * columns;
  for (int64_t i = 0; i < keptPerInput; ++i, ++keptCount) {
    int64_t begin = i * count / keptPerInput,
            end = (i + 1) * count / keptPerInput;
    int64_t scattered = (keptCount * 0x9E3779B1) >> 12;
    read(values, begin + scattered % (end - begin),
         kept->slice(keptCount, 1).getValues<float>());
  }
  ++added;
}

std::vector<double> Patches::getMean() const {
  std::vector<double> mean(length), patch(length);
  int64_t count = images * rows * columns;
  for (int64_t i = 0; i < count; ++i) {
    read<double>(inputSum, i, patch);
    for (auto [sum, value] : llvm::zip_equal(mean, patch))
      sum += value;
  }
  for (double &sum : mean)
    sum /= static_cast<double>(count * added);
  return mean;
}
