//===- GraphWriter.cpp - The graph that stands for TOSA ops ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GraphWriter.h"

#include "qkit/Reference/Interpreter.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::fromtosa;

Value fromtosa::refuse(Operation *op, const Twine &reason) {
  op->emitOpError("cannot be converted: ") << reason;
  return {};
}

static bool hasCodes(Type element) {
  return isa<quant::QuantizedType>(element);
}

Type GraphWriter::getCodeType(ElementKind kind, double scale,
                              int64_t zeroPoint) {
  return getQuantizedType(getLoc(), kind, static_cast<float>(scale), zeroPoint);
}

/// The `quant` dialect has scales in double precision, and qkit in single.
static Type roundScales(Type element) {
  auto round = [](double scale) { return double{static_cast<float>(scale)}; };
  if (auto type = dyn_cast<quant::UniformQuantizedType>(element))
    return quant::UniformQuantizedType::get(
        type.getFlags(), type.getStorageType(), type.getExpressedType(),
        round(type.getScale()), type.getZeroPoint(), type.getStorageTypeMin(),
        type.getStorageTypeMax());
  if (auto type = dyn_cast<quant::UniformQuantizedPerAxisType>(element))
    return quant::UniformQuantizedPerAxisType::get(
        type.getFlags(), type.getStorageType(), type.getExpressedType(),
        llvm::map_to_vector(type.getScales(), round), type.getZeroPoints(),
        type.getQuantizedDimension(), type.getStorageTypeMin(),
        type.getStorageTypeMax());
  return element;
}

Type GraphWriter::convertType(Type element) {
  if (element.isSignlessInteger(1))
    return getIntegerType(1, /*isSigned=*/false);
  if (element.isInteger(8))
    return getCodeType(getElementKind(element), 1, 0);
  if (isQuantized(element, {32}))
    return getI32Type();
  bool isKept = element.isF32() || isQuantized(element, {8, 16}) ||
                element.isSignlessInteger(16) ||
                element.isSignlessInteger(32) || element.isSignlessInteger(64);
  return isKept ? roundScales(element) : Type();
}

std::optional<Tensor> GraphWriter::evaluate(Value source) {
  return evaluateConverted(get(source));
}

std::optional<Tensor> GraphWriter::evaluateConverted(Value tensor) {
  if (std::optional<Tensor> values = matchConstant(tensor))
    return values;
  if (auto found = known.find(tensor); found != known.end())
    return found->second;
  auto op = tensor.getDefiningOp<GraphOp>();
  if (!op || ShapedType::isDynamicShape(getShape(tensor)))
    return std::nullopt;
  SmallVector<Tensor> operands;
  for (Value operand : getDataOperands(op)) {
    std::optional<Tensor> values = evaluateConverted(operand);
    if (!values)
      return known[tensor] = std::nullopt;
    operands.push_back(*values);
  }
  auto results = qkit::evaluate(op, operands);
  return known[tensor] = succeeded(results) ? std::optional(results->front())
                                            : std::nullopt;
}

Value GraphWriter::retype(Value tensor, Type element) {
  Type own = getElementType(tensor);
  element = roundScales(element);
  if (own == element)
    return tensor;
  if (std::optional<Tensor> values = matchConstant(tensor))
    return ConstantOp::create(*this, getLoc(), *values, element);
  if (hasCodes(element) && (hasCodes(own) || own.isInteger(32)) &&
      getElementKind(own) == getElementKind(element))
    return emit<RecastOp>(element, tensor);
  return narrowTo(widenConverted(tensor), element);
}

/// A float holds every code of up to 16 bits.
Value GraphWriter::widenConverted(Value tensor) {
  if (hasCodes(getElementType(tensor)))
    tensor = emit<DequantizeOp>(getF32Type(), recast(tensor, 1, 0));
  return getElementType(tensor).isInteger(64)
             ? tensor
             : emit<CastOp>(getI64Type(), tensor);
}

Value GraphWriter::narrowTo(Value wide, Type element) {
  if (!hasCodes(element))
    return element.isInteger(64) ? wide : emit<CastOp>(element, wide);
  ElementKind kind = getElementKind(element);
  Value low = emit<CastOp>(getStorageType(getContext(), kind), wide);
  return retype(emit<QuantizeOp>(getCodeType(kind, 1, 0),
                                 emit<CastOp>(getF32Type(), low)),
                element);
}

Value GraphWriter::integers(ArrayRef<int64_t> values) {
  Shape shape(values.size() > 1, std::ssize(values));
  return ConstantOp::create(
      *this, getLoc(), Tensor::borrow(ElementKind::I64, shape, values.data()),
      getI64Type());
}
