//===- GraphBuilder.cpp - Builds a model op by op -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/GraphBuilder.h"

#include "qkit/Dialect/IR/SizeAnalysis.h"
#include "qkit/Pipelines/Pipelines.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace qkit;

GraphBuilder::GraphBuilder()
    : builder(ImplicitLocOpBuilder::atBlockEnd(ir.getModule().getLoc(),
                                               ir.getModule().getBody())),
      function(
          FuncOp::create(builder, "main", builder.getFunctionType({}, {}))) {
  builder.setInsertionPointToStart(function.addEntryBlock());
}

Type GraphBuilder::convert(const Quantization &quantization) {
  return getQuantizedType(builder.getLoc(), quantization.kind,
                          quantization.scales, quantization.zeroPoints,
                          quantization.axis);
}

Type GraphBuilder::convert(const std::string &dtype) {
  Type type = getPlainType(builder.getContext(), dtype);
  if (!type)
    builder.emitError("tensors of ") << dtype << " are not supported";
  return type;
}

/// An unknown case stays a string, which the op's verifier refuses.
Attribute GraphBuilder::convert(OperationName op, StringRef name,
                                const AttributeValue &value) {
  auto convertText = [&](const std::string &text) -> Attribute {
    Attribute known = symbolizeEnumAttr(op, builder.getStringAttr(name), text);
    return known ? known : builder.getStringAttr(text);
  };
  return std::visit<Attribute>(
      llvm::makeVisitor(
          [&](bool isSet) {
            return isSet ? builder.getUnitAttr() : UnitAttr();
          },
          [&](int64_t number) { return builder.getI64IntegerAttr(number); },
          [&](float number) { return builder.getF32FloatAttr(number); },
          convertText,
          [&](const std::vector<int64_t> &numbers) {
            return builder.getDenseI64ArrayAttr(numbers);
          }),
      value);
}

DictionaryAttr GraphBuilder::describePort(StringRef name,
                                          ArrayRef<std::string> dimNames) {
  NamedAttrList attributes;
  attributes.set(kNameAttr, builder.getStringAttr(name));
  if (llvm::any_of(dimNames, [](StringRef dim) { return !dim.empty(); }))
    attributes.set(kDimsAttr,
                   builder.getStrArrayAttr(SmallVector<StringRef>(dimNames)));
  return attributes.getDictionary(builder.getContext());
}

Expected<Value> GraphBuilder::keepIf(bool isValid, Operation *op) {
  if (isValid)
    return op->getResult(0);
  op->erase();
  return ir.takeError();
}

Expected<Value> GraphBuilder::addInput(StringRef name, StringRef dtype,
                                       ArrayRef<int64_t> shape,
                                       ArrayRef<std::string> dimNames,
                                       bool isPlain) {
  Location loc = builder.getUnknownLoc();
  Type element = convert(dtype.str());
  if (!element)
    return ir.takeError();
  if (!isPlain && (element.isInteger(8) || element.isInteger(16)))
    element = getQuantizedType(loc, getElementKind(element), 1.0F, int64_t{0});
  auto emit = [&] { return emitError(loc, "input '") << name << "': "; };
  auto type = RankedTensorType::getChecked(emit, shape, element);
  if (!type || failed(verifyTensorType(type, emit)))
    return ir.takeError();
  inputAttributes.push_back(describePort(name, dimNames));
  return function.front().addArgument(type, loc);
}

void GraphBuilder::requireSameSize(unsigned input, ArrayRef<int64_t> axes) {
  NamedAttrList attributes(inputAttributes[input]);
  attributes.set(kSameSizeAttr, builder.getDenseI64ArrayAttr(axes));
  inputAttributes[input] = attributes.getDictionary(builder.getContext());
}

void GraphBuilder::setMetadata(
    const std::map<std::string, std::string> &entries) {
  NamedAttrList strings;
  for (const auto &[key, value] : entries)
    strings.append(key, builder.getStringAttr(value));
  if (!strings.empty())
    ir.getModule()->setAttr(kMetadataAttr,
                            strings.getDictionary(builder.getContext()));
}

void GraphBuilder::setOrigin(const Origin &origin) {
  builder.setLoc(origin.toLocation(builder.getContext()));
}

Expected<Value> GraphBuilder::addConstant(const Tensor &values,
                                          const std::optional<Element> &given) {
  Type element =
      given
          ? std::visit([&](const auto &form) { return convert(form); }, *given)
          : getStorageType(builder.getContext(), values.getKind());
  if (!element)
    return ir.takeError();
  auto op = ConstantOp::create(builder, values, element);
  return keepIf(succeeded(verify(op)), op);
}

Expected<Value> GraphBuilder::addOp(StringRef name, ValueRange operands,
                                    const Attributes &attributes,
                                    const std::optional<Element> &given) {
  OperationState state(builder.getLoc(), ("qkit." + name).str());
  if (!state.name.hasInterface<GraphOp>() || operands.empty())
    return makeError("'{0}' is not an op with operands",
                     state.name.getStringRef());

  Type element = getElementType(operands.front());
  if (given)
    element =
        std::visit([&](const auto &form) { return convert(form); }, *given);
  else if (state.name.getTypeID() == TypeID::get<DequantizeOp>())
    element = builder.getF32Type();
  else if (state.name.getTypeID() == TypeID::get<CompareOp>())
    element = builder.getIntegerType(1, /*isSigned=*/false);
  else if (state.name.getTypeID() == TypeID::get<SelectOp>())
    element = getElementType(operands.back());
  if (!element)
    return ir.takeError();

  // The first operand's shape stands in until the op has inferred its own.
  if (Value like = operands.back();
      name == "iota" || (name == "resize" && operands.size() == 2)) {
    int64_t axis =
        name == "iota" ? std::get<int64_t>(attributes.at("axis")) : 0;
    state.addOperands(operands.drop_back());
    if (getShape(like)[axis] == kDynamic)
      state.addOperands(DimOp::create(builder, like, axis).getResult());
    state.addAttribute("size", builder.getI64IntegerAttr(getShape(like)[axis]));
  } else {
    state.addOperands(operands);
  }
  state.addTypes(state.name.getTypeID() == TypeID::get<IotaOp>()
                     ? RankedTensorType::get(kDynamic, element)
                     : withElementType(operands.front(), element));
  if (state.name.getTypeID() == TypeID::get<BinarizeActivationsGradOp>())
    state.addTypes(operands.drop_front().take_front(2).getTypes());
  for (const auto &[key, value] : attributes)
    if (Attribute attribute = convert(state.name, key, value);
        attribute && name != "iota")
      state.addAttribute(key, attribute == builder.getI64IntegerAttr(kDynamic)
                                  ? builder.getI64IntegerAttr(kDynamic + 1)
                                  : attribute);
  if (failed(state.name.verifyInherentAttrs(
          state.attributes, [&] { return builder.emitError(); })))
    return ir.takeError();

  auto op = cast<GraphOp>(builder.create(state));
  return keepIf(succeeded(op.verifyOperands()) &&
                    succeeded(updateResultShape(op)) && succeeded(verify(op)),
                op);
}

void GraphBuilder::addOutput(StringRef name, Value value,
                             ArrayRef<std::string> dimNames) {
  outputs.push_back(value);
  outputAttributes.push_back(describePort(name, dimNames));
}

Expected<Model> GraphBuilder::finish() {
  func::ReturnOp::create(builder, builder.getUnknownLoc(), outputs);
  updateFunctionType(function);
  function.setAllArgAttrs(inputAttributes);
  function.setAllResultAttrs(outputAttributes);
  if (llvm::Error error = ir.run(buildPreparePipeline))
    return error;
  return ir.freeze();
}
