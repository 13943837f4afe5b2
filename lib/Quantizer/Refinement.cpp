//===- Refinement.cpp - Fits layers to their real inputs ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Refinement.h"

#include "Patches.h"

#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Numerics/ErrorFeedback.h"
#include "qkit/Runtime/Cores.h"
#include "qkit/Support/Interruption.h"

using namespace mlir;
using namespace qkit;

namespace {
/// The part of the model between the tensors that are known and a layer's
/// input.
struct Stage {
  WeightedOp layer;
  /// The model's inputs and earlier codes that it reads, and the codes that it
  /// makes.
  SmallVector<Value> reads, makes;
};

/// Runs the stages in turn. Between them it holds, for every sample, only the
/// codes that a later stage will read.
class StageRunner {
public:
  StageRunner(ModelIR &ir, Samples samples);

  ArrayRef<Stage> getStages() const { return stages; }
  /// Gives the input of the stage's layer for each sample to `patches`.
  llvm::Error run(const Stage &stage, Patches &patches);

private:
  ModelIR &ir;
  size_t sampleCount;
  std::vector<Stage> stages;
  DenseMap<Value, std::vector<Tensor>> known;
  DenseMap<Value, Operation *> lastReader;
};
} // namespace

StageRunner::StageRunner(ModelIR &ir, Samples samples)
    : ir(ir), sampleCount(samples.size()) {
  FuncOp function = ir.getFunction();
  for (BlockArgument input : function.getArguments())
    for (ArrayRef<Tensor> sample : samples)
      known[input].push_back(sample[input.getArgNumber()]);

  DenseSet<Value> made(llvm::from_range, function.getArguments());
  for (WeightedOp op : function.getOps<WeightedOp>()) {
    if (!getRounding(op.getWeights()))
      continue;
    Stage &stage = stages.emplace_back(Stage{op});
    SetVector<Value> needed;
    needed.insert(op.getInput());
    for (size_t i = 0; i < needed.size(); ++i) {
      Value tensor = needed[i];
      if (made.contains(tensor)) {
        stage.reads.push_back(tensor);
        lastReader[tensor] = op;
        continue;
      }
      needed.insert_range(tensor.getDefiningOp()->getOperands());
      if (auto codes = tensor.getDefiningOp<QuantizeOp>();
          codes && !codes.getInput().getDefiningOp<ConstantOp>())
        stage.makes.push_back(tensor);
    }
    made.insert_range(stage.makes);
  }
}

llvm::Error StageRunner::run(const Stage &stage, Patches &patches) {
  Excerpt excerpt(ir);
  for (Value tensor : stage.reads)
    excerpt.replace(tensor, excerpt.addInput(tensor.getType()));
  auto kept = llvm::filter_to_vector(
      stage.makes, [&](Value codes) { return lastReader.contains(codes); });
  for (Value codes : kept)
    excerpt.addOutput(excerpt.get(codes));
  excerpt.addOutput(excerpt.get(WeightedOp(stage.layer).getInput()));
  auto session = startSession(excerpt.finish(buildIntegerPipeline));
  if (!session)
    return session.takeError();

  for (size_t sample = 0; sample < sampleCount; ++sample) {
    auto outputs = (*session)->run(llvm::map_to_vector(
        stage.reads, [&](Value tensor) { return known[tensor][sample]; }));
    if (!outputs)
      return outputs.takeError();
    for (auto [codes, output] : llvm::zip_first(kept, *outputs))
      known[codes].push_back(output);
    patches.add(outputs->back());
  }
  for (Value tensor : stage.reads)
    if (lastReader[tensor] == stage.layer)
      known.erase(tensor);
  return llvm::Error::success();
}

/// Calls `visit(output channel, position in the weights, position in a patch)`.
template <typename Visitor>
static void forEachProduct(const FloatLayer &layer, Visitor visit) {
  int64_t inputs = layer.getGroupInputs(), position = 0;
  for (int64_t output = 0; output < layer.getOutputs(); ++output) {
    for (int64_t tap = 0; tap < layer.getTaps(); ++tap) {
      int64_t first = tap * layer.groups * inputs + layer.getFirstInput(output);
      for (int64_t input = first; input < first + inputs; ++input)
        visit(output, position++, input);
    }
  }
}

static void refineLayer(WeightedOp op, const Patches &patches,
                        const QuantizerOptions &options, ThreadPool &pool) {
  FloatLayer layer = *readFloatLayer(op);
  QuantizeOp rounding = getRounding(op.getWeights());
  Type element = getElementType(rounding);
  std::vector<QuantParams> params(layer.getOutputs());
  for (auto [output, channel] : llvm::enumerate(params))
    channel = getQuantParams(element, static_cast<int64_t>(output));

  std::vector<double> mean = patches.getMean();
  OpBuilder builder(op);
  std::optional<Tensor> codes;
  if (options.errorFeedback) {
    // The weights need not make up for what the bias will.
    Tensor kept = patches.getKept();
    if (options.biasCorrection)
      for (MutableArrayRef<float> rest = kept.getValues<float>(); !rest.empty();
           rest = rest.drop_front(mean.size()))
        for (auto [centre, value] : llvm::zip_first(mean, rest))
          value -= static_cast<float>(centre);
    ElementKind kind = getElementKind(element);
    codes = roundWithFeedback(
        layer, params, kind,
        layer.getPairing(countBits(getElementKind(getInputCodes(op))),
                         countBits(kind)),
        kept, pool);
    op.getWeightsMutable().set(
        DequantizeOp::create(builder, op.getLoc(), op.getWeights().getType(),
                             createWeights(builder, op, *codes, element)));
  }
  if (!options.biasCorrection)
    return;

  ArrayRef<float> weights = layer.weights.getValues<float>();
  MutableArrayRef<float> bias = layer.bias.getValues<float>();
  std::vector<double> corrected(bias.begin(), bias.end());
  forEachProduct(layer, [&](int64_t output, int64_t position, int64_t input) {
    double code = codes ? codes->getAs<double>(position)
                        : params[output].quantize(weights[position]);
    corrected[output] +=
        (weights[position] - code * params[output].scale) * mean[input];
  });
  llvm::copy(corrected, bias.begin());
  op.getBiasMutable().set(
      createFloats(builder, op.getLoc(), layer.bias.getShape(), bias));
}

llvm::Error qkit::refineLayers(ModelIR &ir, Samples samples,
                               const QuantizerOptions &options) {
  StageRunner runner(ir, samples);
  ThreadPool pool(countAvailableCores());
  ArrayRef<Stage> stages = runner.getStages();
  for (auto [index, stage] : llvm::enumerate(stages)) {
    WeightedOp op = stage.layer;
    Patches patches(op, std::ssize(samples), options.errorFeedback);
    if (llvm::Error error = runner.run(stage, patches))
      return error;
    refineLayer(op, patches, options, pool);
    if (llvm::Error error = checkInterruption())
      return error;
    options.report("refining layers", index + 1, stages.size());
  }
  return llvm::Error::success();
}
