//===- TokenScales.cpp - Choosing which tokens get scales -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TokenScales.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Numerics/Levelling.h"
#include "qkit/Support/Interruption.h"

using namespace mlir;
using namespace qkit;

/// So many tokens tell a channel's deviation to within a few percent.
static constexpr int64_t kWantedTokens = 512, kFewestSamples = 16;

namespace {
/// The input of some matmuls.
struct Site {
  /// Keeps up to `count` of its rows, evenly spread.
  void keepTokens(const Tensor &values, int64_t count);
  std::optional<Levelling> choose(bool mayBeStatic) const;

  Value tensor;
  SmallVector<MatMulOp> readers;
  std::vector<float> tokens;
};
} // namespace

void Site::keepTokens(const Tensor &values, int64_t count) {
  int64_t channels = values.getShape().back(), rows = values.size() / channels;
  count = std::min(count, rows);
  for (int64_t i = 0; i < count; ++i)
    llvm::append_range(tokens, values.getValues<float>().slice(
                                   i * rows / count * channels, channels));
}

std::optional<Levelling> Site::choose(bool mayBeStatic) const {
  if (tokens.empty())
    return Levelling();
  auto layers = llvm::map_to_vector(
      readers, [](MatMulOp op) { return *readFloatLayer(op); });
  int64_t channels = getShape(tensor).back();
  Tensor rows =
      Tensor::borrow(ElementKind::F32,
                     {std::ssize(tokens) / channels, channels}, tokens.data());

  // A move has no statistics of its own, but the samples show its ranges too.
  std::vector<qkit::Range> ranges = getChannelRanges(tensor);
  ranges.resize(channels, {0, 0});
  for (auto [i, value] : llvm::enumerate(tokens))
    ranges[i % channels] = ranges[i % channels].unite({value, value});
  return chooseLevelling(
      rows, layers, mayBeStatic ? ArrayRef(ranges) : ArrayRef<qkit::Range>());
}

static std::vector<Site> findSites(FuncOp function) {
  llvm::MapVector<Value, SmallVector<MatMulOp>> readers;
  for (MatMulOp op : function.getOps<MatMulOp>())
    if (getShape(op.getInput()).back() > 0 && getShape(op).back() > 0 &&
        !isa_and_present<ConstantOp, DequantizeOp>(
            op.getInput().getDefiningOp()) &&
        readFloatLayer(op))
      readers[op.getInput()].push_back(op);
  std::vector<Site> sites;
  for (auto &[tensor, ops] : readers)
    sites.push_back({tensor, ops, {}});
  return sites;
}

static void annotate(Value tensor, const Levelling &levelling) {
  MLIRContext *context = tensor.getContext();
  auto convert = [&](ArrayRef<float> values) {
    return values.empty() ? nullptr : DenseF32ArrayAttr::get(context, values);
  };
  setAnnotation(tensor, kTokenScalesAttr,
                LevellingAttr::get(context, convert(levelling.centres),
                                   convert(levelling.gains), levelling.block));
}

llvm::Error qkit::chooseTokenScales(ModelIR &ir, Samples samples,
                                    const QuantizerOptions &options) {
  FuncOp function = ir.getFunction();
  bool isDynamic = options.activationScales == ActivationScales::Dynamic;
  if (!isDynamic && function.getOps<AttentionOp>().empty())
    return llvm::Error::success();
  if (options.activationScales == ActivationScales::Static ||
      options.passes.quantize.powerOfTwo ||
      options.passes.promote.activationBits > 8)
    return ir.run(buildExpansionPipeline);

  std::vector<Site> sites = findSites(function);
  if (sites.empty())
    return llvm::Error::success();
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (const Site &site : sites)
    excerpt.addOutput(excerpt.get(site.tensor));
  auto session = startSession(excerpt.finish(), options.threads);
  if (!session)
    return session.takeError();
  int64_t quota =
      kWantedTokens / std::min<int64_t>(std::ssize(samples), kFewestSamples);
  for (auto [index, sample] : llvm::enumerate(samples)) {
    Expected<SmallVector<Tensor>> values = (*session)->run(sample);
    if (!values)
      return values.takeError();
    for (auto [site, own] : llvm::zip_equal(sites, *values))
      site.keepTokens(own, quota);
    const Site &first = sites.front();
    bool isDone = std::ssize(first.tokens) >=
                  kWantedTokens * getShape(first.tensor).back();
    options.report("sampling tokens", isDone ? samples.size() : index + 1,
                   samples.size());
    if (isDone)
      break;
  }

  for (auto [index, site] : llvm::enumerate(sites)) {
    if (std::optional<Levelling> levelling = site.choose(!isDynamic))
      annotate(site.tensor, *levelling);
    if (llvm::Error error = checkInterruption())
      return error;
    options.report("choosing scales", index + 1, sites.size());
  }
  return llvm::Error::success();
}
