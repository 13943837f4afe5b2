//===- Comparison.cpp - Where a model lost accuracy -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Comparison.h"

#include "Samples.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Engine/Summary.h"
#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Quantizer/Calibrator.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace qkit;

static bool haveSamePorts(ArrayRef<Port> a, ArrayRef<Port> b) {
  return llvm::equal(a, b, [](const Port &x, const Port &y) {
    return x.name == y.name && x.kind == y.kind && x.shape == y.shape;
  });
}

static bool isComputed(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return isa_and_present<GraphOp>(op) &&
         (isFloat(tensor) ||
          isa<quant::QuantizedType>(getElementType(tensor))) &&
         !hasAnyTrait<QuantCast, Rearrangement>(op) && !isa<RecastOp>(op);
}

/// ONNX Runtime's quantizer and NNCF name a tensor's codes after it.
static StringRef getSourceName(StringRef name) {
  for (StringRef suffix :
       {"_QuantizeLinear_Output", "_QuantizeLinear_Input", "_quantized"})
    if (name.consume_back(suffix))
      return name;
  return name.consume_front("q_output_") ? name.rsplit('_').first : name;
}

/// Returns the tensors of `quantized`, in order, with those of the same name
/// and shape.
static llvm::MapVector<Value, Value> matchTensors(FuncOp quantized,
                                                  FuncOp reference) {
  llvm::StringMap<Value> byName;
  DenseSet<Value> masked = findMasked(reference);
  for (Value tensor : getTensors(reference))
    // On its way to a limit, a tensor's codes saturate by design.
    if (isComputed(tensor) && !masked.contains(tensor) &&
        !(tensor.hasOneUse() && isa<MinimumOp>(*tensor.user_begin())))
      byName[getTensorName(tensor)] = tensor;
  llvm::StringSet<> names;
  for (Value tensor : getTensors(quantized))
    names.insert(getSourceName(getTensorName(tensor)));

  auto findSource = [&](StringRef name) -> Value {
    Value source = byName.lookup(getSourceName(name));
    if (!source || !source.hasOneUse())
      return source;
    // Those tools drop a clamp that the range of the codes makes needless.
    Operation *user = *source.user_begin();
    bool isDropped = isa<ReluOp, ClipOp>(user) &&
                     !names.contains(getTensorName(user->getResult(0)));
    return isDropped ? user->getResult(0) : source;
  };
  llvm::MapVector<Value, Value> matches;
  for (Value tensor :
       llvm::filter_to_vector(getTensors(quantized), isComputed)) {
    StringRef name = getTensorName(tensor);
    if (Value match =
            byName.contains(name) ? byName.at(name) : findSource(name);
        match && getShape(match) == getShape(tensor))
      matches[tensor] = match;
  }
  return matches;
}

/// Returns the ops from the last matched tensors to `tensor`, in order.
static SmallVector<Operation *>
collectSteps(Value tensor, const llvm::MapVector<Value, Value> &matches) {
  SetVector<Operation *> found;
  found.insert(tensor.getDefiningOp());
  for (size_t i = 0; i < found.size(); ++i)
    for (Value operand : found[i]->getOperands())
      if (operand.getDefiningOp<GraphOp>() && !matches.contains(operand))
        found.insert(operand.getDefiningOp());
  SmallVector<Operation *> steps(found.getArrayRef());
  llvm::sort(steps, std::mem_fn(&Operation::isBeforeInBlock));
  return steps;
}

static std::optional<double> measureHeadroom(WeightedOp op) {
  if (isFloat(op.getInput()) || !matchConstant(op.getWeights()) ||
      !matchConstant(op.getBias()))
    return std::nullopt;
  // A model that was written by hand need not have been prepared.
  if (auto conv = dyn_cast<ConvOp>(*op);
      conv && conv.getLayout() != Layout::NHWC)
    return std::nullopt;
  // No sum depends on how many pixels there are.
  Shape shape(getShape(op->getResult(0)));
  std::fill(shape.begin(), shape.end() - 1, 1);
  Layer layer = describeLayer(op, shape);
  double bound = 1;
  for (int64_t channel = 0; channel < layer.getChannels(); ++channel)
    bound = std::max(bound, layer.boundSum(channel));
  return (bound > INT32_MAX ? 63 : 31) - std::log2(bound);
}

static std::string explainPrecision(Operation *op) {
  std::string precision = describePrecision(op);
  if (auto reason = op->getAttrOfType<StringAttr>(kReasonAttr))
    return reason.str();
  if (precision == "int8" || precision == "int8/int4" || precision == "binary")
    return "";
  if (isa<TableOp>(op))
    return precision == "float" ? "its table was not quantized"
                                : "its table has fewer bits";
  if (precision != "float")
    return "it reads 16-bit codes";
  if (!isa<AttentionOp, QuantizableOp>(op) && !op->hasTrait<KeepsCodes>())
    return "the op has no integer form";
  return isa<ContractionOp>(op)
             ? "it was not quantized"
             : "no integer layer would gain from rounding it";
}

static LayerComparison describeRow(Value tensor, Value source,
                                   ArrayRef<Operation *> steps) {
  const auto *layer = llvm::find_if(steps, llvm::IsaPred<ContractionOp>);
  Operation *main = layer == steps.end() ? steps.back() : *layer;
  LayerComparison row = {.node = Origin::get(main->getLoc()).node.str(),
                         .tensor = getTensorName(source).str(),
                         .precision = describePrecision(main),
                         .reason = explainPrecision(main)};
  SmallVector<StringRef> names;
  for (Operation *op : steps) {
    if (isComputed(op->getResult(0)) || isa<BinaryOp>(op))
      names.push_back(op->getName().stripDialect());
    row.multiplies += countMultiplies(op);
  }
  row.ops = llvm::join(names, "+");
  if (auto weighted = dyn_cast<WeightedOp>(main))
    row.headroom = measureHeadroom(weighted);
  if (!isFloat(tensor)) {
    auto [scale, zeroPoint, min, max] = getQuantParams(tensor);
    row.clipRange = {static_cast<float>(min - zeroPoint) * scale,
                     static_cast<float>(max - zeroPoint) * scale};
  }
  return row;
}

static Expected<Model> exposeTensors(ModelIR &ir, ArrayRef<Value> tensors) {
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (Value tensor : llvm::concat<const Value>(
           tensors, llvm::to_vector(getReturned(ir.getFunction()))))
    excerpt.addOutput(excerpt.toSourceUnits(excerpt.get(tensor), tensor));
  return excerpt.finish();
}

static Expected<Model> isolateRows(ModelIR &ir, ArrayRef<Value> tensors) {
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  ImplicitLocOpBuilder &b = excerpt.getBuilder();
  SmallVector<Value> ideals;
  for (Value tensor : tensors) {
    Value ideal = excerpt.fromSourceUnits(
        excerpt.addInput(withElementType(tensor, b.getF32Type())), tensor);
    ideals.push_back(ideal);
    excerpt.replace(tensor, isFloat(tensor) ? ideal
                                            : QuantizeOp::create(
                                                  b, tensor.getType(), ideal));
  }
  for (auto [tensor, ideal] : llvm::zip_equal(tensors, ideals)) {
    excerpt.addOutput(excerpt.toSourceUnits(excerpt.recompute(tensor), tensor));
    excerpt.addOutput(ideal);
  }
  return excerpt.finish();
}

Expected<std::unique_ptr<Comparison>>
Comparison::create(const Model &reference, const Model &quantized) {
  if (!haveSamePorts(reference.getInputs(), quantized.getInputs()) ||
      !haveSamePorts(reference.getOutputs(), quantized.getOutputs()))
    return makeError("cannot compare models whose inputs or outputs differ");
  auto comparison = std::make_unique<Comparison>();
  comparison->outputs.resize(reference.getOutputs().size());
  if (reference.hasStages() || quantized.hasStages()) {
    if (llvm::Error error = comparison->startStages(reference, quantized))
      return error;
    return comparison;
  }

  // The quantizer started from the prepared graph, so that is where the names
  // match.
  ModelIR referenceIR(reference), quantizedIR(quantized);
  if (llvm::Error error = referenceIR.run(buildPreparePipeline))
    return error;
  if (quantizedIR.getFunction().getOps<AttentionOp>().empty())
    if (llvm::Error error = referenceIR.run(buildExpansionPipeline))
      return error;
  llvm::MapVector<Value, Value> matches =
      matchTensors(quantizedIR.getFunction(), referenceIR.getFunction());
  if (matches.empty())
    return makeError("cannot compare models that have no tensor in common");

  for (auto [tensor, source] : matches) {
    SmallVector<Operation *> steps = collectSteps(tensor, matches);
    for (Operation *op : steps)
      comparison->rowOfNode.try_emplace(Origin::get(op->getLoc()).node,
                                        comparison->rows.size());
    comparison->rows.push_back(
        {.layer = describeRow(tensor, source, steps),
         .slack = isFloat(tensor) ? 0 : getQuantParams(tensor).scale / 2});
  }

  auto ours = llvm::to_vector(llvm::make_first_range(matches));
  auto theirs = llvm::to_vector(llvm::make_second_range(matches));
  if (llvm::Error error =
          startSession(exposeTensors(referenceIR, theirs), /*threads=*/0)
              .moveInto(comparison->reference))
    return error;
  if (llvm::Error error =
          startSession(exposeTensors(quantizedIR, ours), /*threads=*/0)
              .moveInto(comparison->quantized))
    return error;
  if (llvm::Error error =
          startSession(isolateRows(quantizedIR, ours), /*threads=*/0)
              .moveInto(comparison->isolated))
    return error;
  if (llvm::Error error =
          Session::create(
              quantized,
              {.target = "cpu", .threads = 1, .keepsKernelsApart = true})
              .moveInto(comparison->timed))
    return error;
  return comparison;
}

llvm::Error Comparison::observe(ArrayRef<Tensor> inputs) {
  DefaultFloatMode floatMode;
  if (reference->getModel().hasStages())
    return observeStages(inputs);
  return forEachSample(*reference, inputs,
                       [&](ArrayRef<Tensor> sample, int64_t count) {
                         if (sampleCount == 0)
                           if (llvm::Error error = profile(sample, count))
                             return error;
                         llvm::Error error = observeSample(sample);
                         sampleCount += count;
                         return error;
                       });
}

/// The kernels are those of the model as it is, which fuses more than its
/// excerpts.
llvm::Error Comparison::profile(ArrayRef<Tensor> inputs, int64_t samples) {
  auto program = timed->getProgram(inputs);
  if (!program)
    return program.takeError();
  Expected<std::vector<double>> times = timed->profile(inputs, /*seconds=*/0.1);
  if (!times)
    return times.takeError();
  size_t row = 0;
  for (auto [step, seconds] :
       llvm::zip_equal((*program)->getInfo().steps, *times)) {
    // A kernel of no node, such as a copy, counts towards the row before it.
    if (auto found = rowOfNode.find(step.node); found != rowOfNode.end())
      row = found->second;
    LayerComparison &layer = rows[row].layer;
    layer.seconds += seconds / static_cast<double>(samples);
    if (layer.kernel.empty())
      layer.kernel = step.schedule;
  }
  return llvm::Error::success();
}

void Comparison::Row::observe(const Tensor &floats) {
  if (!values.observe(floats, /*sampleCount=*/1))
    return;
  valueCount += floats.size();
  if (layer.clipRange)
    clippedCount +=
        llvm::count_if(floats.getValues<float>(),
                       [min = layer.clipRange->min - slack,
                        max = layer.clipRange->max + slack](float value) {
                         return value < min || value > max;
                       });
}

llvm::Error Comparison::observeSample(ArrayRef<Tensor> inputs) {
  SmallVector<Tensor> expected, actual, alone, ideals(inputs);
  if (llvm::Error error = reference->run(inputs).moveInto(expected))
    return error;
  for (auto [row, tensor] : llvm::zip_first(rows, expected))
    if (!findRange(tensor.getValues<float>()))
      return makeError(
          "tensor '{0}' holds NaN or infinity in sample {1} (counted from 0)",
          row.layer.tensor, sampleCount);
  if (llvm::Error error = quantized->run(inputs).moveInto(actual))
    return error;
  llvm::append_range(ideals, ArrayRef(expected).take_front(rows.size()));
  if (llvm::Error error = isolated->run(ideals).moveInto(alone))
    return error;

  reference->getPool().forEach(std::ssize(rows), [&](int64_t i) {
    rows[i].layer.total.add(expected[i], actual[i]);
    rows[i].layer.own.add(expected[i], alone[2 * i]);
    rows[i].observe(alone[2 * i + 1]);
  });
  for (auto [index, output] : llvm::enumerate(outputs))
    output.add(expected[rows.size() + index], actual[rows.size() + index]);
  return llvm::Error::success();
}

static std::vector<int64_t> countInBins(const Distribution &distribution,
                                        qkit::Range range) {
  constexpr int64_t kBins = 64;
  std::vector<int64_t> bins(kBins);
  double width = double{range.max} - range.min;
  for (auto [value, count] :
       llvm::zip_equal(distribution.values, distribution.counts)) {
    double position = width > 0 ? (double{value} - range.min) / width : 0;
    bins[std::clamp<int64_t>(static_cast<int64_t>(position * kBins), 0,
                             kBins - 1)] += count;
  }
  return bins;
}

Expected<std::vector<LayerComparison>> Comparison::getLayers() const {
  if (sampleCount == 0)
    return makeError("the data has no samples");
  std::vector<LayerComparison> layers;
  for (const std::unique_ptr<Comparison> &stage : stages)
    if (stage && stage->sampleCount > 0)
      llvm::append_range(layers, llvm::cantFail(stage->getLayers()));
  for (const Row &row : rows) {
    LayerComparison &layer = layers.emplace_back(row.layer);
    if (row.valueCount == 0)
      continue;
    layer.clipped = static_cast<double>(row.clippedCount) /
                    static_cast<double>(row.valueCount);
    layer.histogramRange = row.values.range;
    layer.histogram =
        countInBins(row.values.getDistribution(), row.values.range);
  }
  return layers;
}
