//===- Calibrator.cpp - Gathers statistics --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Calibrator.h"

#include "Samples.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Pipelines/Pipelines.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace qkit;

DenseSet<Value> qkit::findMasked(FuncOp function) {
  DenseSet<Value> masked;
  SmallVector<Value> tensors = getTensors(function);
  for (Value tensor : llvm::reverse(tensors)) {
    Operation *op = tensor.getDefiningOp();
    if (isa_and_present<LayerOp, BatchMatMulOp>(op) || tensor.use_empty())
      continue;
    if (llvm::all_of(tensor.getUsers(), [&](Operation *user) {
          if (isa<SoftmaxOp>(user))
            return isa_and_present<AddOp, StepOp>(op) &&
                   llvm::any_of(user->getUsers(), llvm::IsaPred<BatchMatMulOp>);
          return isa<GraphOp>(user) && masked.contains(user->getResult(0));
        }))
      masked.insert(tensor);
  }
  return masked;
}

SmallVector<Value> qkit::getObservable(FuncOp function) {
  DenseSet<Value> masked = findMasked(function);
  return llvm::filter_to_vector<6>(getTensors(function), [&](Value tensor) {
    Operation *op = tensor.getDefiningOp();
    bool isConstant = isa_and_present<DequantizeOp>(op) &&
                      op->getOperand(0).getDefiningOp<ConstantOp>();
    bool isList =
        !op && inferExtent(cast<BlockArgument>(tensor)) == Extent::Own;
    return isFloat(tensor) && !isConstant && !isList &&
           !masked.contains(tensor) &&
           !isa_and_present<ConstantOp, ReshapeOp, TransposeOp>(op);
  });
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

Expected<Calibrator> Calibrator::create(const Model &model, int64_t threads) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run(buildPreparePipeline))
    return error;
  return create(ir, getObservable(ir.getFunction()), threads);
}

Expected<Calibrator> Calibrator::create(ModelIR &ir, ArrayRef<Value> tensors,
                                        int64_t threads) {
  if (tensors.empty())
    return makeError("the model has no float tensor to calibrate");
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  std::vector<std::string> keys;
  for (Value tensor : tensors) {
    excerpt.addOutput(excerpt.get(tensor), getTensorName(tensor));
    keys.push_back(getStatisticsKey(tensor));
  }
  auto session = startSession(excerpt.finish(), threads);
  if (!session)
    return session.takeError();
  return Calibrator(std::move(*session), std::move(keys));
}

llvm::Error Calibrator::observe(ArrayRef<Tensor> inputs) {
  return forEachSample(*session, inputs,
                       [&](ArrayRef<Tensor> sample, int64_t count) {
                         return observeTogether(sample, count);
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

llvm::Error Calibrator::observeTogether(ArrayRef<Tensor> inputs,
                                        int64_t sampleCount) {
  Expected<SmallVector<Tensor>> tensors = session->run(inputs);
  if (!tensors)
    return tensors.takeError();

  DefaultFloatMode floatMode;
  auto entries = llvm::map_to_vector(
      keys, [&](const std::string &key) { return &statistics.tensors[key]; });
  std::vector<char> isFinite(entries.size());
  session->getPool().forEach(std::ssize(entries), [&](int64_t i) {
    isFinite[i] = entries[i]->observe((*tensors)[i], sampleCount);
  });
  for (auto [port, tensor, isGood] :
       llvm::zip_equal(session->getModel().getOutputs(), *tensors, isFinite))
    if (!isGood)
      return makeError("tensor '{0}' holds NaN or infinity in sample {1} "
                       "(counted from 0) of the calibration data",
                       port.name,
                       firstSample + statistics.sampleCount +
                           findBadSample(tensor, sampleCount));
  statistics.keep(inputs);
  statistics.sampleCount += sampleCount;
  return llvm::Error::success();
}

Statistics Calibrator::take(int64_t nextSample) {
  firstSample = nextSample;
  return std::exchange(statistics, {});
}
