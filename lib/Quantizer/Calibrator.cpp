//===- Calibrator.cpp - Gathers statistics --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Calibrator.h"

#include "Sequences.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Pipelines/Pipelines.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qkit;

/// Returns the tensors that have infinities filled in, as before a max pool.
static DenseSet<Value> findFilled(FuncOp function) {
  DenseSet<Value> filled;
  auto isInfinite = [&](Value operand) {
    std::optional<Tensor> values =
        isFloat(operand) ? matchConstant(operand) : std::nullopt;
    return values ? !findRange(values->getValues<float>())
                  : filled.contains(operand);
  };
  for (Operation &op : function.getOps())
    if ((op.hasTrait<DataMovement>() ||
         isa<GatherOp, MulOp, SelectOp, StepOp>(op)) &&
        llvm::any_of(op.getOperands(), isInfinite))
      filled.insert(op.getResult(0));
  return filled;
}

/// Returns whether `tensor` is read, and `accepts` each op that reads more of
/// it than its sizes.
static bool isReadOnlyBy(Value tensor,
                         function_ref<bool(Operation *)> accepts) {
  auto readers =
      llvm::make_filter_range(tensor.getUsers(), std::not_fn(isSizeOp));
  return !readers.empty() && llvm::all_of(readers, accepts);
}

static bool givesOneOf(Operation *op, const DenseSet<Value> &tensors) {
  return isa<GraphOp>(op) && tensors.contains(op->getResult(0));
}

DenseSet<Value> qkit::findMasked(FuncOp function) {
  DenseSet<Operation *> attention;
  for (Operation *op : function.getOps<ContractionOp>())
    for (Value operand : op->getOperands())
      if (SoftmaxOp softmax = traceToSoftmax(operand);
          softmax && multipliesActivations(op))
        attention.insert(softmax);

  DenseSet<Value> masked;
  SmallVector<Value> tensors = getTensors(function);
  for (Value tensor : llvm::reverse(tensors)) {
    Operation *op = tensor.getDefiningOp();
    // A mask is added to the scores, or takes the place of some.
    bool appliesMask = isa_and_present<AddOp, SelectOp, StepOp, SubOp>(op);
    if (!isa_and_present<ContractionOp>(op) &&
        isReadOnlyBy(tensor, [&](Operation *user) {
          if (auto whole = dyn_cast<AttentionOp>(user))
            return llvm::is_contained(whole.getBiases(), tensor);
          return isa<SoftmaxOp>(user) ? appliesMask && attention.contains(user)
                                      : givesOneOf(user, masked);
        }))
      masked.insert(tensor);
  }
  // A wholly masked row is NaN until it is replaced.
  for (Operation *softmax : attention)
    if (llvm::any_of(softmax->getUsers(), llvm::IsaPred<SelectOp>))
      masked.insert(softmax->getResult(0));
  masked.insert_range(findFilled(function));
  return masked;
}

/// Returns the tensors that only lead, through arithmetic, to a choice between
/// values. None is rounded, and what is not chosen may be anything.
static DenseSet<Value> findBranches(FuncOp function) {
  DenseSet<Value> branches;
  SmallVector<Value> tensors = getTensors(function);
  for (Value tensor : llvm::reverse(tensors))
    if (hasAnyTrait<Pointwise>(tensor.getDefiningOp()) &&
        isReadOnlyBy(tensor, [&](Operation *user) {
          return user->hasTrait<Thresholding>() || isa<SelectOp>(user) ||
                 givesOneOf(user, branches);
        }))
      branches.insert(tensor);
  return branches;
}

SmallVector<Value> qkit::getObservable(FuncOp function) {
  DenseSet<Value> masked = findMasked(function);
  masked.insert_range(findBranches(function));
  return llvm::filter_to_vector<6>(getTensors(function), [&](Value tensor) {
    Operation *op = tensor.getDefiningOp();
    bool isConstant = isa_and_present<DequantizeOp>(op) &&
                      op->getOperand(0).getDefiningOp<ConstantOp>();
    bool isList =
        !op && inferExtent(cast<BlockArgument>(tensor)) == Extent::Own;
    return isFloat(tensor) && !isConstant && !isList &&
           !masked.contains(tensor) && !isa_and_present<ConstantOp>(op) &&
           !hasAnyTrait<Rearrangement>(op);
  });
}

std::optional<Fingerprint> qkit::getFingerprint(Value tensor) {
  auto op = tensor.getDefiningOp<WeightedOp>();
  std::optional<FloatLayer> layer = op ? readFloatLayer(op) : std::nullopt;
  if (!layer)
    return std::nullopt;
  return Fingerprint::of(layer->weights.getValues<float>(),
                         layer->bias.getValues<float>());
}

std::string qkit::getStatisticsKey(Value tensor) {
  ArrayRef<float> gains = getRescaling(tensor).gains;
  if (gains.empty())
    return getTensorName(tensor).str();
  uint64_t mark = llvm::xxh3_64bits(
      Tensor::borrow(ElementKind::F32, std::ssize(gains), gains.data())
          .getBytes());
  return llvm::formatv("{0} (equalized {1:x-8})", getTensorName(tensor),
                       static_cast<uint32_t>(mark));
}

/// Each tensor may keep two calls. If those of all would take too much memory,
/// it watches the outputs, and others that are spread over the model.
static SmallVector<size_t> chooseWatched(ArrayRef<Value> tensors,
                                         ArrayRef<Port> inputs) {
  constexpr size_t kMostOutputs = 8, kFewestOthers = 4;
  size_t bytes = 1;
  for (const Port &input : inputs) {
    bool isKnown = input.extent == Extent::Batch &&
                   llvm::count(input.shape, kDynamic) == isBatch(input.shape);
    bytes += isKnown ? countElements(input.shape, /*dynamicSize=*/1) *
                           getElementSize(input.kind)
                     : InputSample::kMaxBytes / 32;
  }
  size_t others =
      std::min(std::max(InputSample::kMaxBytes / (2 * bytes), kFewestOthers),
               tensors.size());

  std::function<bool(Operation *)> returns = [&](Operation *user) {
    return user->hasTrait<OpTrait::IsTerminator>() ||
           (user->hasTrait<Rearrangement>() &&
            llvm::any_of(user->getUsers(), returns));
  };
  SmallVector<size_t> watched;
  for (auto [index, tensor] : llvm::enumerate(tensors))
    if (watched.size() < kMostOutputs &&
        llvm::any_of(tensor.getUsers(), returns))
      watched.push_back(index);
  for (size_t i = 1; i <= others; ++i)
    watched.push_back(tensors.size() * i / others - 1);
  return watched;
}

Expected<Model> Calibrator::chooseTensors(const Model &model) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run(buildPreparePipeline))
    return error;
  SmallVector<Value> tensors = getObservable(ir.getFunction());
  if (tensors.empty())
    return makeError("the model has no float tensor to calibrate");
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (Value tensor : tensors) {
    excerpt.addOutput(excerpt.get(tensor), getTensorName(tensor));
    keys.push_back(getStatisticsKey(tensor));
    layers.push_back(getFingerprint(tensor));
  }
  excerpt.keepState();
  watched = chooseWatched(tensors, model.getInputs());
  return excerpt.finish();
}

Expected<Calibrator> Calibrator::create(const Model &model, int64_t threads) {
  if (model.hasStages())
    return createForStages(model, threads);
  Calibrator calibrator;
  if (llvm::Error error = startSession(calibrator.chooseTensors(model), threads)
                              .moveInto(calibrator.session))
    return error;
  return calibrator;
}

Calibrator Calibrator::createForSamples(const Model &model) {
  Calibrator calibrator;
  calibrator.sampled = model;
  return calibrator;
}

llvm::Error Calibrator::observe(ArrayRef<Tensor> inputs) {
  if (sampled) {
    ArrayRef<Tensor> first = inputs.take_front(sampled->getInputs().size());
    if (llvm::Error error = sampled->checkInputs(first))
      return error;
    statistics.sampleCount += countSamples(*sampled, first);
    if (sampled->countTies() > 0)
      statistics.keep(inputs);
    else
      for (ArrayRef<Tensor> sample : splitBatch(*sampled, inputs))
        statistics.keep(sample);
    return llvm::Error::success();
  }
  if (session->getModel().hasStages())
    return observeStages(inputs);
  if (session->getModel().countTies() > 0)
    return observeSequence(inputs);
  return forEachSample(*session, inputs, [&](ArrayRef<Tensor> sample, int64_t) {
    return observeSample(sample);
  });
}

/// Returns the first of the samples in `tensor` that is not finite.
static int64_t findBadSample(const Tensor &tensor, int64_t sampleCount) {
  if (tensor.getShape().empty() || tensor.getShape().front() != sampleCount)
    return 0;
  int64_t sample = 0;
  while (findRange(tensor.slice(sample, 1).getValues<float>()))
    ++sample;
  return sample;
}

/// Observes the tensors of one call, a few at a time.
class Calibrator::Call {
public:
  Call(Calibrator &calibrator, ArrayRef<Tensor> inputs)
      : calibrator(calibrator), inputs(inputs),
        sampleCount(countSamples(calibrator.session->getModel(), inputs)),
        findings(calibrator.keys.size()) {}

  void add(size_t number, const Tensor &tensor) {
    waiting.emplace_back(number, tensor);
    waitingBytes += tensor.getBytes().size();
  }

  /// If many bytes are waiting, observes those tensors and gives their memory
  /// back. So a deep model holds only a few of its tensors at a time.
  void makeRoom();

  llvm::Error finish();

private:
  struct Finding {
    Range range;
    std::optional<int64_t> badSample;
  };

  void observeWaiting();

  Calibrator &calibrator;
  ArrayRef<Tensor> inputs;
  int64_t sampleCount;
  std::vector<Finding> findings;
  SmallVector<std::pair<size_t, Tensor>, 0> waiting;
  size_t waitingBytes = 0;
};

void Calibrator::Call::observeWaiting() {
  DefaultFloatMode floatMode;
  auto entries = llvm::map_to_vector(waiting, [&](const auto &each) {
    return &calibrator.statistics.tensors[calibrator.keys[each.first]];
  });
  calibrator.session->getPool().forEach(std::ssize(entries), [&](int64_t i) {
    const auto &[number, tensor] = waiting[i];
    entries[i]->layer = calibrator.layers[number];
    if (!entries[i]->observe(tensor, sampleCount))
      findings[number].badSample = findBadSample(tensor, sampleCount);
    else if (llvm::is_contained(calibrator.watched, number))
      findings[number].range =
          findRange(tensor.getValues<float>()).value_or(Range{0, 0});
  });
}

void Calibrator::Call::makeRoom() {
  constexpr size_t kMostWaitingBytes = 64 << 20;
  if (waitingBytes < kMostWaitingBytes)
    return;
  observeWaiting();
  for (const auto &[number, tensor] : waiting)
    discardPages(tensor.data(), tensor.getBytes().size());
  waiting.clear();
  waitingBytes = 0;
}

llvm::Error Calibrator::Call::finish() {
  observeWaiting();
  Statistics &statistics = calibrator.statistics;
  for (auto [finding, port] :
       llvm::zip(findings, calibrator.session->getModel().getOutputs()))
    if (finding.badSample)
      return makeError("tensor '{0}' holds NaN or infinity in sample {1} "
                       "(counted from 0) of the calibration data",
                       port.name,
                       calibrator.firstSample + statistics.sampleCount +
                           *finding.badSample);
  SmallVector<float> measures;
  for (size_t number : calibrator.watched)
    measures.append({-findings[number].range.min, findings[number].range.max});
  statistics.extremes.offer(measures, inputs);
  statistics.sampleCount += sampleCount;
  return llvm::Error::success();
}

llvm::Error Calibrator::observeSample(ArrayRef<Tensor> inputs) {
  Call call(*this, inputs);
  auto consume = [&](size_t number, const Tensor &tensor) {
    call.add(number, tensor);
    call.makeRoom();
  };
  if (llvm::Error error =
          session->run(inputs, {.consume = consume}).takeError())
    return error;
  if (llvm::Error error = call.finish())
    return error;
  statistics.keep(inputs);
  return llvm::Error::success();
}

llvm::Error Calibrator::observeSequence(ArrayRef<Tensor> sequence) {
  auto visit = [&](ArrayRef<Tensor> inputs, ArrayRef<Tensor> outputs) {
    Call call(*this, inputs);
    for (size_t number : llvm::seq(keys.size()))
      call.add(number, outputs[number]);
    return call.finish();
  };
  if (llvm::Error error = forEachCall(*session, sequence, visit))
    return error;
  statistics.keep(sequence);
  return llvm::Error::success();
}

Statistics Calibrator::take(int64_t nextSample) {
  firstSample = nextSample;
  // Parts that are to be merged must agree on the tensors, reached or not.
  for (auto [number, stage] : llvm::enumerate(stages)) {
    if (!stage)
      continue;
    Statistics own = stage->take();
    for (auto [key, layer] : llvm::zip_equal(stage->keys, stage->layers))
      (statistics.tensors[getPrefix(number) + key] = own.tensors[key]).layer =
          layer;
  }
  return std::exchange(statistics, {});
}
