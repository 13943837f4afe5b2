//===- Sites.cpp - The tensors that float matmuls read --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Sites.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Numerics/Statistics.h"

using namespace mlir;
using namespace qkit;

/// So many tokens tell a channel's deviation to within a few percent.
static constexpr int64_t kWantedTokens = 512;

bool Site::hasEnoughTokens() const {
  return std::ssize(tokens) >= kWantedTokens * getShape(tensor).back();
}

void Site::keepTokens(const Tensor &values, size_t samples) {
  constexpr size_t kFewestSamples = 16;
  int64_t channels = values.getShape().back(), rows = values.size() / channels;
  int64_t count = std::min(rows, kWantedTokens / static_cast<int64_t>(std::min(
                                                     samples, kFewestSamples)));
  for (int64_t i = 0; i < count; ++i)
    llvm::append_range(tokens, values.getValues<float>().slice(
                                   i * rows / count * channels, channels));
}

std::optional<Levelling> Site::choose(ArrayRef<FloatLayer> layers,
                                      bool mayBeStatic, int weightBits) const {
  if (tokens.empty())
    return Levelling();
  int64_t channels = getShape(tensor).back();
  Tensor rows =
      Tensor::borrow(ElementKind::F32,
                     {std::ssize(tokens) / channels, channels}, tokens.data());

  // A move has no statistics of its own, but the samples show its ranges too.
  std::vector<qkit::Range> ranges;
  if (mayBeStatic) {
    ranges = getChannelRanges(tensor);
    ranges.resize(channels, {0, 0});
    for (auto [i, value] : llvm::enumerate(tokens))
      ranges[i % channels] = ranges[i % channels].unite({value, value});
  }
  return chooseLevelling(rows, layers, ranges, weightBits);
}

static bool isFiniteConstant(Value tensor) {
  std::optional<Tensor> values = matchConstant(tensor);
  return values && findRange(values->getValues<float>());
}

std::vector<Site> qkit::findSites(FuncOp function,
                                  function_ref<bool(MatMulOp)> isWanted) {
  llvm::MapVector<Value, SmallVector<MatMulOp>> readers;
  for (MatMulOp op : function.getOps<MatMulOp>())
    if (isFloat(op.getInput()) && getShape(op.getInput()).back() > 0 &&
        getShape(op).back() > 0 &&
        !isa_and_present<ConstantOp, DequantizeOp>(
            op.getInput().getDefiningOp()) &&
        isWanted(op) && isFiniteConstant(op.getWeights()) &&
        isFiniteConstant(op.getBias()))
      readers[op.getInput()].push_back(op);
  std::vector<Site> sites;
  for (auto &[tensor, ops] : readers)
    sites.push_back({tensor, ops, {}});
  return sites;
}
