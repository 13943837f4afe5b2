//===- Patches.cpp - What a layer's weights are multiplied by -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Patches.h"

using namespace qkit;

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
  sums.resize(window.rows.size * window.columns.size * channels);
}

void Patches::read(ArrayRef<float> input, int64_t patch,
                   MutableArrayRef<float> values) const {
  auto [line, column] = std::div(patch, columns);
  auto [image, row] = std::div(line, rows);
  float *next = values.data();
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

/// Sums down the columns first, once for each row of the window.
void Patches::addToSums(ArrayRef<float> input) {
  int64_t lineSize = width * channels;
  std::vector<double> line;
  double *tap = sums.data();
  for (int64_t i = 0; i < window.rows.size; ++i) {
    line.assign(lineSize, 0);
    for (int64_t image = 0; image < images; ++image)
      for (int64_t row = 0; row < rows; ++row)
        if (int64_t y = window.rows.locate(row, i); y >= 0 && y < height)
          std::transform(line.begin(), line.end(),
                         &input[(image * height + y) * lineSize], line.begin(),
                         std::plus());
    for (int64_t j = 0; j < window.columns.size; ++j, tap += channels)
      for (int64_t column = 0; column < columns; ++column)
        if (int64_t x = window.columns.locate(column, j); x >= 0 && x < width)
          std::transform(tap, tap + channels, &line[x * channels], tap,
                         std::plus());
  }
}

void Patches::add(const Tensor &input, ErrorFeedback *feedback) {
  measure(input.getShape());
  ArrayRef<float> values = input.getValues<float>();
  addToSums(values);
  int64_t count = images * rows * columns;
  patchCount += count;
  if (!feedback)
    return;

  // Enough to estimate correlations, and few enough to do so in a moment.
  constexpr int64_t kValues = 1 << 23, kFewest = 2048, kMost = 8192;
  int64_t wanted = std::clamp(kValues / std::ssize(sums), kFewest, kMost);
  int64_t share = std::min(llvm::divideCeilSigned(wanted, inputCount), count);
  // One from each of some even stretches, and not the same one for each input.
  for (int64_t i = 0; i < share; ++i, ++givenCount) {
    int64_t begin = i * count / share, end = (i + 1) * count / share;
    int64_t scattered = (givenCount * 0x9E3779B1) >> 12;
    read(values, begin + scattered % (end - begin), feedback->addPatch());
  }
}

std::vector<double> Patches::getMean() const {
  std::vector<double> mean = sums;
  for (double &sum : mean)
    sum /= static_cast<double>(std::max<int64_t>(patchCount, 1));
  return mean;
}
