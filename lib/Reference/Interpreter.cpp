//===- Interpreter.cpp - The oracle ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Reference/Interpreter.h"

#include "Operand.h"

#include "qkit/Runtime/FaultText.h"
#include "qkit/Runtime/Host.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::reference;

namespace qkit::reference {

static void compute(QuantizeOp, Operands operands, Operand &result) {
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    result.selectChannel(index);
    result.store(i, operands[0].getFloat(i) / result.params.scale);
  });
}

static void compute(DequantizeOp, Operands operands, Operand &result) {
  Operand input = operands[0];
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    input.selectChannel(index);
    result.set(i, input.steps(i) * input.params.scale);
  });
}

static void compute(RequantizeOp, Operands operands, Operand &result) {
  const Operand &input = operands[0];
  for (int64_t i = 0, e = result.size(); i < e; ++i)
    result.store(i, input.steps(i) * result.ratio(input.params.scale));
}

static void copyElements(const Operand &input, Operand &result) {
  llvm::copy(input.tensor.getBytes(),
             reinterpret_cast<char *>(result.tensor.data()));
}

static void compute(RecastOp, Operands operands, Operand &result) {
  copyElements(operands[0], result);
}

static void compute(ReluOp, Operands operands, Operand &result) {
  double zero = result.params.zeroPoint;
  for (int64_t i = 0, e = result.size(); i < e; ++i) {
    double value = operands[0].get(i);
    result.set(i, value < zero ? zero : value);
  }
}

static void compute(ClipOp op, Operands operands, Operand &result) {
  auto convert = [&](const APFloat &bound) {
    float value = bound.convertToFloat();
    return result.isFloat() ? value : result.round(value / result.params.scale);
  };
  double min = convert(op.getMin()), max = convert(op.getMax());
  for (int64_t i = 0, e = result.size(); i < e; ++i) {
    double value = operands[0].get(i);
    double low = value < min ? min : value;
    result.set(i, low > max ? max : low);
  }
}

/// Stores `combine` of the steps of two broadcast operands.
static void broadcast(Operands operands, Operand &result,
                      function_ref<float(float, float)> combine) {
  const Operand &lhs = operands[0], &rhs = operands[1];
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    result.store(
        i, combine(lhs.steps(lhs.locate(index)), rhs.steps(rhs.locate(index))));
  });
}

static void compute(MinimumOp, Operands operands, Operand &result) {
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    double input = operands[0].get(operands[0].locate(index));
    double limit = operands[1].get(operands[1].locate(index));
    result.set(i, input > limit || std::isnan(limit) ? limit : input);
  });
}

static void compute(SigmoidOp, Operands operands, Operand &result) {
  for (int64_t i = 0, end = result.size(); i < end; ++i)
    result.set(i, sigmoid(operands[0].getFloat(i)));
}

static void compute(ReluGradOp, Operands operands, Operand &result) {
  broadcast(operands, result, [](float output, float gradient) {
    return output > 0 ? gradient : 0;
  });
}

static void compute(AddOp, Operands operands, Operand &result) {
  // Floats have ratios of 1, which change nothing.
  float lhsRatio = result.ratio(operands[0].params.scale);
  float rhsRatio = result.ratio(operands[1].params.scale);
  broadcast(operands, result, [&](float lhs, float rhs) {
    return lhs * lhsRatio + rhs * rhsRatio;
  });
}

static void compute(SubOp, Operands operands, Operand &result) {
  broadcast(operands, result, std::minus<float>());
}

static void compute(MulOp, Operands operands, Operand &result) {
  broadcast(operands, result, std::multiplies<float>());
}

static void compute(DivOp, Operands operands, Operand &result) {
  broadcast(operands, result, std::divides<float>());
}

template <typename T>
static bool holds(ComparePredicate predicate, T lhs, T rhs) {
  switch (predicate) {
  case ComparePredicate::Eq:
    return lhs == rhs;
  case ComparePredicate::Ne:
    return lhs != rhs;
  case ComparePredicate::Lt:
    return lhs < rhs;
  case ComparePredicate::Le:
    return lhs <= rhs;
  case ComparePredicate::Gt:
    return lhs > rhs;
  case ComparePredicate::Ge:
    return lhs >= rhs;
  }
  llvm_unreachable("unknown predicate");
}

static void compute(CompareOp op, Operands operands, Operand &result) {
  const Operand &lhs = operands[0], &rhs = operands[1];
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    int64_t a = lhs.locate(index), b = rhs.locate(index);
    result.setInteger(i, lhs.isFloat()
                             ? holds(op.getPredicate(), lhs.get(a), rhs.get(b))
                             : holds(op.getPredicate(), lhs.getInteger(a),
                                     rhs.getInteger(b)));
  });
}

static void compute(SelectOp, Operands operands, Operand &result) {
  const Operand &condition = operands[0];
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    const Operand &choice =
        operands[condition.getInteger(condition.locate(index)) ? 1 : 2];
    result.copy(i, choice, choice.locate(index));
  });
}

static void compute(ReshapeOp, Operands operands, Operand &result) {
  copyElements(operands[0], result);
}

static void compute(TransposeOp op, Operands operands, Operand &result) {
  result.tensor = operands[0].tensor.transpose(op.getPermutation());
}

static void compute(BroadcastOp, Operands operands, Operand &result) {
  forEachIndex(result.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
    result.copy(i, operands[0], operands[0].locate(index));
  });
}

static void compute(FromSizesOp op, Operands, Operand &result) {
  llvm::copy(op.getValues(), result.tensor.getValues<int64_t>().begin());
}

static void compute(ConcatOp op, Operands operands, Operand &result) {
  int64_t start = 0;
  for (const Operand &input : operands) {
    forEachIndex(input.getShape(), [&](ArrayRef<int64_t> index, int64_t i) {
      result.copy(start + result.locate(index), input, i);
    });
    start += input.getShape()[op.getAxis()] * result.strides[op.getAxis()];
  }
}

} // namespace qkit::reference

static FailureOr<Operand> allocate(Value value) {
  Expected<Tensor> tensor =
      Tensor::tryCreate(getElementKind(value), getShape(value));
  if (!tensor)
    return emitError(value.getLoc(), llvm::toString(tensor.takeError()));
  return Operand(value, std::move(*tensor));
}

FailureOr<SmallVector<Tensor, 1>> qkit::evaluate(GraphOp op,
                                                 ArrayRef<Tensor> operands) {
  DefaultFloatMode floatMode;
  SmallVector<Operand, 4> typed;
  for (auto [value, tensor] : llvm::zip_first(getDataOperands(op), operands))
    typed.emplace_back(value, tensor);
  SmallVector<Operand, 1> results;
  for (Value value : op->getResults()) {
    FailureOr<Operand> result = allocate(value);
    if (failed(result))
      return failure();
    results.push_back(*result);
  }

  Fault fault;
  llvm::TypeSwitch<Operation *>(op)
      .Case<AddOp, AttentionOp, AvgPoolOp, BatchMatMulOp, BatchNormOp,
            BinarizeActivationsOp, BinarizeWeightsOp, BinaryConvOp,
            BinaryMatMulOp, BlockMatMulOp, BroadcastOp, CastOp, ClipOp,
            CompareOp, ConcatOp, ConvOp, CumSumOp, DequantizeOp, DivOp,
            FromSizesOp, HadamardOp, IntegerOp, IotaOp, LutOp, MathOp, MatMulOp,
            MaxPoolOp, MinimumOp, MulOp, NormalizeOp, PackBitsOp, PadOp,
            QuantizeOp, RecastOp, RecurrenceOp, ReduceOp, ReluGradOp, ReluOp,
            RequantizeOp, ReshapeOp, ResizeOp, RoundRowsOp, RowwiseDequantizeOp,
            SelectOp, SigmoidOp, SignOp, SliceOp, SoftmaxOp, StepOp, SubOp,
            SuppressOp, TakeOp, TopKOp, TransposeOp, UnpackOp>(
          [&](auto concrete) { compute(concrete, typed, results.front()); })
      .Case([&](BinarizeActivationsGradOp concrete) {
        compute(concrete, typed, results);
      })
      .Case<GatherOp, GatherReduceOp, RowwiseQuantizeOp, ScatterOp,
            SparseLengthsReduceOp, UnpackColumnsOp>([&](auto concrete) {
        fault = compute(concrete, typed, results.front());
      })
      .DefaultUnreachable("a graph op has no reference");
  if (isInterrupted())
    return emitError(op.getLoc(), "interrupted");
  if (fault.kind != Fault::Kind::None)
    return emitError(op.getLoc(), describeFault(fault));
  return llvm::map_to_vector<1>(results, std::mem_fn(&Operand::tensor));
}

FailureOr<Tensor> qkit::evaluateFlat(Operation *op, ArrayRef<Tensor> operands) {
  int64_t count = 1;
  SmallVector<Tensor, 4> lists;
  for (const Tensor &operand : operands) {
    lists.push_back(operand.reshape(operand.size()));
    count = std::max(count, operand.size());
  }
  OwningOpRef<Operation *> flat = op->clone();
  Value result = (*flat)->getResult(0);
  result.setType(RankedTensorType::get(count, getElementType(result)));
  auto results = evaluate(cast<GraphOp>(*flat), lists);
  if (failed(results))
    return failure();
  return results->front();
}

/// Returns a copy that the caller owns, with the one NaN that leaves a model.
static FailureOr<Tensor> makeResult(Value value, const Tensor &tensor) {
  FailureOr<Operand> result = allocate(value);
  if (failed(result))
    return failure();
  copyElements(Operand(value, tensor), *result);
  if (isFloating(tensor.getKind()))
    for (int64_t i = 0, e = result->size(); i < e; ++i)
      if (std::isnan(result->get(i)))
        result->set(i, std::numeric_limits<double>::quiet_NaN());
  return result->tensor;
}

FailureOr<SmallVector<Tensor>> qkit::interpret(FuncOp function,
                                               ArrayRef<Tensor> inputs) {
  DefaultFloatMode floatMode;
  DenseMap<Value, Tensor> live;
  DenseMap<Value, unsigned> usesSeen;
  for (auto [argument, input] :
       llvm::zip_equal(function.getArguments(), inputs))
    live.try_emplace(argument, input);
  auto use = [&](Value value) {
    Tensor tensor = live.at(value);
    if (value.hasNUses(++usesSeen[value]))
      live.erase(value);
    return tensor;
  };

  for (Operation &op : function.front().without_terminator()) {
    if (isSizeOp(&op))
      continue;
    FailureOr<SmallVector<Tensor, 1>> result;
    if (auto constant = dyn_cast<ConstantOp>(op))
      result = SmallVector<Tensor, 1>{constant.getTensor()};
    else if (auto graphOp = dyn_cast<GraphOp>(op))
      result =
          evaluate(graphOp, llvm::map_to_vector<4>(getDataOperands(&op), use));
    else
      op.emitOpError("is not part of a model's graph");
    if (failed(result))
      return failure();
    for (auto [value, tensor] : llvm::zip_equal(op.getResults(), *result))
      live.try_emplace(value, tensor);
  }

  SmallVector<Tensor> results;
  for (Value value : getReturned(function)) {
    FailureOr<Tensor> result = makeResult(value, use(value));
    if (failed(result))
      return failure();
    results.push_back(*result);
  }
  return results;
}
