//===- Epilogue.cpp - From registers to the result ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"

#include "Casts.h"
#include "Codes.h"
#include "Math.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

using Function = std::function<Value(ValueRange)>;

/// Emits `value < limit ? limit : value`, or the same with `>`.
static Value emitLimit(CodeBuilder &b, ElementKind kind, Value value,
                       Value limit, bool isUpper) {
  auto [lhs, rhs] = isUpper ? std::pair(limit, value) : std::pair(value, limit);
  auto order = kind == ElementKind::U8 ? arith::CmpIPredicate::ult
                                       : arith::CmpIPredicate::slt;
  Value isBeyond =
      kind == ElementKind::F32
          ? b.emit<arith::CmpFOp>(arith::CmpFPredicate::OLT, lhs, rhs)
          : b.emit<arith::CmpIOp>(order, lhs, rhs);
  return b.emit<arith::SelectOp>(isBeyond, limit, value);
}

static Function bindLimit(KernelContext &context, Value tensor, float limit,
                          bool isUpper) {
  CodeBuilder &b = context.b;
  ElementKind kind = getElementKind(tensor);
  Value scalar =
      isFloat(tensor)
          ? context.addParameter(limit)
          : b.emit<arith::TruncIOp>(
                b.getScalarType(kind),
                context.addParameter(getQuantParams(tensor).quantize(limit)));
  return [=, &b](ValueRange operands) {
    return emitLimit(b, kind, operands[0], b.splatLike(scalar, operands[0]),
                     isUpper);
  };
}

static Function bindOp(KernelContext &context, MinimumOp op) {
  return [&b = context.b, kind = getElementKind(op)](ValueRange operands) {
    Value limit = operands[1];
    Value least = emitLimit(b, kind, operands[0], limit, /*isUpper=*/true);
    if (kind != ElementKind::F32)
      return least;
    return b.selectIf(arith::CmpFPredicate::UNO, limit, limit, limit, least);
  };
}

static Function bindOp(KernelContext &context, SigmoidOp) {
  return [&b = context.b](ValueRange operands) {
    return emitSigmoid(b, operands[0]);
  };
}

static Function bindOp(KernelContext &context, ReluOp op) {
  return bindLimit(context, op, 0, /*isUpper=*/false);
}

static Function bindOp(KernelContext &context, ClipOp op) {
  return [raise = bindLimit(context, op, op.getMin().convertToFloat(), false),
          lower = bindLimit(context, op, op.getMax().convertToFloat(), true)](
             ValueRange operands) { return lower(raise(operands)); };
}

static Function bindOp(KernelContext &context, QuantizeOp op) {
  // The reciprocal of a power of two is exact.
  if (APFloat factor(0.0F);
      APFloat(getQuantParams(op).scale).getExactInverse(&factor))
    return
        [&b = context.b, factor = context.addParameter(factor.convertToFloat()),
         round =
             Rounder(context, op, Rounder::kUnbounded)](ValueRange operands) {
          return round(b.emit<arith::MulFOp>(operands[0],
                                             b.splatLike(factor, operands[0])));
        };

  // A core with AMX divides a vector in the time of 20 multiplies.
  bool multiplies = (context.target.isGpu() || context.target.hasTiles) &&
                    hasModerateScale(op);
  return [&b = context.b, &target = context.target, multiplies,
          scale = context.addParameter(getQuantParams(op).scale),
          round = Rounder(context, op,
                          multiplies ? kMostSteps : Rounder::kUnbounded)](
             ValueRange operands) {
    Value x = operands[0];
    return round(multiplies ? emitSteps(b, target, x, scale)
                            : b.emit<arith::DivFOp>(x, b.splatLike(scale, x)));
  };
}

/// Dequantize, requantize and quantized add all store a sum of rescaled codes.
static Function bindRescaledSum(KernelContext &context, Operation *op) {
  SmallVector<Rescaler, 2> terms;
  double bound = 0;
  for (Value operand : op->getOperands())
    bound += terms.emplace_back(context, operand, op->getResult(0)).bound;
  return
      [&b = context.b, terms,
       round = Rounder(context, op->getResult(0), bound)](ValueRange operands) {
        Value sum = terms[0](operands[0]);
        if (terms.size() == 2)
          sum = b.emit<arith::AddFOp>(sum, terms[1](operands[1]));
        return round(sum);
      };
}

template <typename ArithOp>
static Function bindArithmetic(KernelContext &context) {
  return [&b = context.b](ValueRange operands) {
    return b.emit<ArithOp>(operands[0], operands[1]);
  };
}

static Function bindOp(KernelContext &context, AddOp op) {
  return isFloat(op.getLhs()) ? bindArithmetic<arith::AddFOp>(context)
                              : bindRescaledSum(context, op);
}

static Function bindOp(KernelContext &context, ReluGradOp) {
  return [&b = context.b](ValueRange operands) {
    Value zeros = b.constant(operands[0].getType(), 0);
    return b.selectIf(arith::CmpFPredicate::OGT, operands[0], zeros,
                      operands[1], zeros);
  };
}

static Function bindOp(KernelContext &context, StepOp op) {
  auto order =
      op.getInclusive() ? arith::CmpFPredicate::OGE : arith::CmpFPredicate::OGT;
  return [&b = context.b, order](ValueRange operands) {
    return b.selectIf(order, operands[0], operands[1], operands[2],
                      operands[3]);
  };
}

static Function bindOp(KernelContext &context, SignOp) {
  return [&b = context.b](ValueRange operands) {
    Value x = operands[0], one = b.constant(x.getType(), 1);
    Value hasSign = b.emit<arith::CmpFOp>(arith::CmpFPredicate::ONE, x,
                                          b.constant(x.getType(), 0));
    return b.emit<arith::SelectOp>(hasSign, b.emit<math::CopySignOp>(one, x),
                                   x);
  };
}

static Function bindOp(KernelContext &context, BinarizeActivationsOp) {
  return [&b = context.b](ValueRange operands) {
    return emitBinarization(b, operands[0], operands[1], operands[2]);
  };
}

static Function bindOp(KernelContext &context, PackBitsOp op) {
  return [&b = context.b,
          hasFloats = isFloat(op.getInput())](ValueRange operands) {
    return hasFloats ? b.emit<arith::CmpFOp>(arith::CmpFPredicate::OGT,
                                             operands[0], operands[1])
                     : b.emit<arith::CmpIOp>(arith::CmpIPredicate::sgt,
                                             operands[0], operands[1]);
  };
}

static Function bindOp(KernelContext &context, MathOp op) {
  return [&b = context.b, &target = context.target,
          function = op.getFunction()](ValueRange operands) {
    return emitMath(b, target, function, operands[0]);
  };
}

/// Returns the numbers in a vector of `tensor`. A boolean is a byte's low bit.
static Value readNumbers(CodeBuilder &b, Value tensor, Value stored) {
  return isBoolean(tensor)
             ? b.emit<arith::AndIOp>(stored, b.constant(stored.getType(), 1))
             : stored;
}

static Function bindOp(KernelContext &context, IntegerOp op) {
  return [&b = context.b, input = op.getLhs(),
          operation = op.getKind()](ValueRange operands) {
    Value lhs = readNumbers(b, input, operands[0]);
    return emitIntegerOperation(b, operation, lhs,
                                readNumbers(b, input, operands[1]));
  };
}

static std::pair<arith::CmpFPredicate, arith::CmpIPredicate>
convertPredicate(ComparePredicate predicate) {
  using enum arith::CmpFPredicate;
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case ComparePredicate::Eq:
    return {OEQ, eq};
  case ComparePredicate::Ne:
    return {UNE, ne};
  case ComparePredicate::Lt:
    return {OLT, slt};
  case ComparePredicate::Le:
    return {OLE, sle};
  case ComparePredicate::Gt:
    return {OGT, sgt};
  case ComparePredicate::Ge:
    return {OGE, sge};
  }
  llvm_unreachable("unknown predicate");
}

static Function bindOp(KernelContext &context, CompareOp op) {
  return [&b = context.b, input = op.getLhs(),
          order = convertPredicate(op.getPredicate())](ValueRange operands) {
    Value lhs = readNumbers(b, input, operands[0]);
    Value rhs = readNumbers(b, input, operands[1]);
    Value holds = isFloat(input)
                      ? b.emit<arith::CmpFOp>(order.first, lhs, rhs)
                      : b.emit<arith::CmpIOp>(order.second, lhs, rhs);
    return b.convertIntegers(holds, 8, /*isSigned=*/false);
  };
}

static Function bindOp(KernelContext &context, SelectOp) {
  return [&b = context.b](ValueRange operands) {
    return b.emit<arith::SelectOp>(
        b.convertIntegers(operands[0], 1, /*isSigned=*/false), operands[1],
        operands[2]);
  };
}

static Function bindOp(KernelContext &context, CastOp op) {
  return [&b = context.b, from = getElementType(op.getInput()),
          to = getElementType(op)](ValueRange operands) {
    return emitCast(b, operands[0], from, to);
  };
}

static Function bindOp(KernelContext &context, LutOp op) {
  std::string bytes;
  for (const APInt &entry : op.getTable())
    bytes.push_back(static_cast<char>(entry.getZExtValue()));
  return [&b = context.b, &target = context.target,
          table = context.addParameters(bytes)](ValueRange operands) {
    return lookUpCodes(b, target, table, operands[0]);
  };
}

static Function bindPointwise(KernelContext &context, Operation *op) {
  return llvm::TypeSwitch<Operation *, Function>(op)
      .Case<AddOp, BinarizeActivationsOp, CastOp, ClipOp, CompareOp, IntegerOp,
            LutOp, MathOp, MinimumOp, PackBitsOp, QuantizeOp, ReluGradOp,
            ReluOp, SelectOp, SigmoidOp, SignOp, StepOp>(
          [&](auto concrete) { return bindOp(context, concrete); })
      .Case<DequantizeOp, RequantizeOp>(
          [&](Operation *) { return bindRescaledSum(context, op); })
      .Case([&](SubOp) { return bindArithmetic<arith::SubFOp>(context); })
      .Case([&](MulOp) { return bindArithmetic<arith::MulFOp>(context); })
      .Case([&](DivOp) { return bindArithmetic<arith::DivFOp>(context); })
      .Case([](RecastOp) {
        return [](ValueRange operands) { return operands[0]; };
      })
      .DefaultUnreachable("a pointwise op has no lowering");
}

Epilogue::Epilogue(KernelContext &context)
    : b(context.b), views{context.getResultView()},
      leavesModel(context.kernel.getBufferAttr().getSpace() == Space::Result) {
  for (Operation *op : context.kernel.getChain()) {
    if (!op->hasTrait<Pointwise>()) {
      anchor = op->getResult(0);
      continue;
    }
    stages.push_back({op, bindPointwise(context, op)});
    for (Value operand : op->getOperands()) {
      if (!isa<BlockArgument>(operand) ||
          llvm::is_contained(arguments, operand))
        continue;
      arguments.push_back(operand);
      views.push_back(context.getView(operand).broadcast(
          getShape(operand), getShape(context.kernel).size()));
    }
  }
}

Epilogue::Vectors Epilogue::load(const Lanes &lanes) const {
  Vectors vectors;
  for (auto [argument, view] : llvm::zip(arguments, llvm::drop_begin(views)))
    vectors[argument] = view.load(b, lanes);
  return vectors;
}

Value Epilogue::compute(const Lanes &lanes, Value value,
                        Vectors vectors) const {
  if (anchor)
    vectors[anchor] = value;
  for (const Stage &stage : stages) {
    Values operands;
    for (Value operand : stage.op->getOperands()) {
      Value &vector = vectors[operand];
      if (!vector)
        vector = views[1 + (llvm::find(arguments, operand) - arguments.begin())]
                     .load(b, lanes);
      operands.push_back(vector);
    }
    value = vectors[stage.op->getResult(0)] = stage.compute(operands);
  }
  return leavesModel && isFloating(views.front().kind)
             ? emitResultBits(b, value)
             : value;
}
