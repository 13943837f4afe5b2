//===- Quantizer.cpp - From a float model to an integer one ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Quantizer.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Pipelines/Pipelines.h"

using namespace mlir;
using namespace qkit;

/// Returns the float tensors that hold values which no earlier tensor does.
static SmallVector<Value> getObservable(FuncOp function) {
  return llvm::filter_to_vector<6>(getTensors(function), [](Value tensor) {
    Operation *op = tensor.getDefiningOp();
    bool isConstant = isa_and_present<DequantizeOp>(op) &&
                      op->getOperand(0).getDefiningOp<ConstantOp>();
    return isFloat(tensor) && !isConstant &&
           !isa_and_present<ConstantOp, ReshapeOp, TransposeOp>(op);
  });
}

Expected<Calibrator> Calibrator::create(const Model &model, int64_t threads) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run(buildPreparePipeline))
    return error;
  FuncOp function = ir.getFunction();
  SmallVector<Value> tensors = getObservable(function);
  if (tensors.empty())
    return makeError("the model has no float tensor to calibrate");

  function.front().getTerminator()->setOperands(tensors);
  function.removeResAttrsAttr();
  updateFunctionType(function);
  for (auto [index, tensor] : llvm::enumerate(tensors))
    function.setResultAttr(
        index, QkitDialect::kNameAttr,
        StringAttr::get(ir.getContext(), getTensorName(tensor)));
  Expected<Model> observing = ir.freeze();
  if (!observing)
    return observing.takeError();
  auto session = Session::create(std::move(*observing), "cpu", threads);
  if (!session)
    return session.takeError();
  return Calibrator(std::move(*session));
}

llvm::Error Calibrator::observe(ArrayRef<Tensor> inputs) {
  Expected<std::shared_ptr<Program>> program = session->getProgram(inputs);
  if (!program)
    return program.takeError();
  if (!(*program)->isBatched()) {
    bool hasAxis = !inputs.empty() && !inputs.front().getShape().empty();
    return observeTogether(inputs,
                           hasAxis ? inputs.front().getShape().front() : 1);
  }

  // One at a time, since all of a sample's tensors are in memory at once.
  for (int64_t sample = 0; sample < (*program)->getBatch(inputs); ++sample) {
    SmallVector<Tensor> slices;
    for (auto [port, input] :
         llvm::zip_equal(session->getModel().getInputs(), inputs)) {
      bool isSliced = !port.shape.empty() && port.shape.front() == kDynamic;
      slices.push_back(isSliced ? input.slice(sample, 1) : input);
    }
    if (llvm::Error error = observeTogether(slices, 1))
      return error;
  }
  return llvm::Error::success();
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
  for (auto [port, tensor] :
       llvm::zip_equal(session->getModel().getOutputs(), *tensors)) {
    std::optional<qkit::Range> range = findRange(tensor.getValues<float>());
    if (!range)
      return makeError("tensor '{0}' holds NaN or infinity in sample {1} "
                       "(counted from 0) of the calibration data",
                       port.name,
                       statistics.sampleCount +
                           findBadSample(tensor, sampleCount));
    statistics.include(port.name, *range);
  }
  statistics.sampleCount += sampleCount;
  return llvm::Error::success();
}

Expected<Statistics> Calibrator::getStatistics() const {
  if (statistics.sampleCount == 0)
    return makeError("the calibration data has no samples");
  return statistics;
}

Expected<Model> qkit::quantize(const Model &model, const Statistics &statistics,
                               const QuantizeOptions &options) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run(buildPreparePipeline))
    return error;
  for (Value tensor : getObservable(ir.getFunction())) {
    auto found = statistics.ranges.find(getTensorName(tensor).str());
    if (found == statistics.ranges.end())
      return makeError(
          "the statistics are of another model: they lack tensor '{0}'",
          getTensorName(tensor));
    setRange(tensor, kObservedAttr, found->second);
  }
  if (llvm::Error error = ir.run(
          [&](OpPassManager &pm) { buildQuantizePipeline(pm, options); }))
    return error;
  return ir.freeze();
}
