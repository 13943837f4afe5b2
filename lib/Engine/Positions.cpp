//===- Positions.cpp - Results for only some tokens -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Positions.h"

#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Engine/Stages.h"

using namespace mlir;
using namespace qkit;

static constexpr llvm::StringLiteral kPositions = "positions";

/// Returns the numbers of the outputs that have a row for each token.
static SmallVector<unsigned> findSequences(const Model &model) {
  SmallVector<unsigned> numbers;
  for (auto [number, port] : llvm::enumerate(model.getOutputs()))
    if (port.shape.size() == 3 && port.dtype != "bool" &&
        llvm::none_of(model.getInputs(), [&](const Port &input) {
          return input.tie && input.tie->output == number;
        }))
      numbers.push_back(number);
  return numbers;
}

Expected<Model> qkit::selectPositions(const Model &model) {
  if (llvm::Error error = refuseStages(model, "select the positions of"))
    return error;
  if (llvm::any_of(model.getInputs(),
                   [](const Port &port) { return port.name == kPositions; }))
    return makeError("the model has an input '{0}' already", kPositions);
  SmallVector<unsigned> outputs = findSequences(model);
  if (outputs.empty())
    return makeError(
        "the model has no output of shape [batch, tokens, channels]");

  ModelIR ir(model);
  FuncOp function = ir.getFunction();
  auto b = OpBuilder::atBlockBegin(&function.front());
  StringAttr name = b.getStringAttr(kPositions);
  Location loc = Origin{kPositions, "", ""}.toLocation(b.getContext());
  unsigned number = function.getNumArguments();
  std::ignore = function.insertArgument(
      number, RankedTensorType::get({kDynamic, kDynamic}, b.getI64Type()),
      b.getDictionaryAttr(
          {b.getNamedAttr(kNameAttr, name),
           b.getNamedAttr(kDimsAttr, b.getArrayAttr({b.getUnitAttr(), name}))}),
      loc);
  Value indices = ReshapeOp::create(
      b, loc, RankedTensorType::get({kDynamic, kDynamic, 1}, b.getI64Type()),
      function.getArgument(number), Shape{0, 0, 1});

  Operation *end = function.front().getTerminator();
  b.setInsertionPoint(end);
  for (unsigned output : outputs) {
    Value all = end->getOperand(output);
    ArrayRef<int64_t> shape = getShape(all);
    auto type = RankedTensorType::get(
        {shape[0] == 1 ? kDynamic : shape[0], kDynamic, shape[2]},
        getElementType(all));
    end->setOperand(output, GatherOp::create(b, loc, type, all, indices, 1));
    SmallVector<Attribute> names(3, b.getUnitAttr());
    if (auto given = function.getResultAttrOfType<ArrayAttr>(output, kDimsAttr);
        given && !given.empty())
      names[0] = given[0];
    names[1] = name;
    function.setResultAttr(output, kDimsAttr, b.getArrayAttr(names));
  }
  updateFunctionType(function);
  return ir.freeze();
}
