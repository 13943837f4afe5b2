//===- Summary.cpp - What a model is made of ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Summary.h"

#include "qkit/Dialect/IR/Origin.h"

using namespace mlir;
using namespace qkit;

static std::string describeElements(Value tensor) {
  if (isBits(tensor))
    return "binary";
  return isFloating(getElementKind(tensor))
             ? "float"
             : "int" + std::to_string(countBits(getElementKind(tensor)));
}

std::string qkit::describePrecision(Operation *op) {
  if (auto table = dyn_cast<TableOp>(op); table && table.getBitsAttr())
    return "int" + std::to_string(table.getBitsAttr().getInt());
  if (auto attention = dyn_cast<AttentionOp>(op);
      attention && attention.getRounds())
    return "int8";
  if (PackedOp packed = findPackedWeights(op)) {
    std::string weights =
                    "int" + std::to_string(getShape(packed.getCodes())[2]),
                input = describeElements(op->getOperand(0));
    return !isa<ContractionOp>(op) || input == weights ? weights
                                                       : input + "/" + weights;
  }

  // The first operand of a select is only its condition.
  bool goesByResult = getDataOperands(op).empty() || isa<SelectOp>(op);
  std::string input =
      describeElements(goesByResult ? op->getResult(0) : op->getOperand(0));
  std::string weights = isa<ContractionOp, RecurrenceOp>(op)
                            ? describeElements(op->getOperand(1))
                            : input;
  return input == weights ? input : input + "/" + weights;
}

std::vector<StepSummary> qkit::summarize(const Model &model) {
  ModelIR ir(model);
  std::vector<StepSummary> steps;
  DenseSet<Value> counted;
  ir.getModule().walk([&](GraphOp op) {
    int64_t constantBytes = 0;
    for (Value operand : op->getOperands())
      if (operand.getDefiningOp<ConstantOp>() && counted.insert(operand).second)
        constantBytes += llvm::divideCeilSigned(
            countElements(getShape(operand)) *
                (isBits(operand) ? 1 : countBits(getElementKind(operand))),
            8);

    Origin origin = Origin::get(op.getLoc());
    Value result = op->getResult(0);
    steps.push_back({origin.node.str(), origin.type.str(), origin.tensor.str(),
                     op->getName().stripDialect().str(), getElementKind(result),
                     Shape(getShape(result)), describePrecision(op),
                     std::nullopt, std::nullopt, countMultiplies(op),
                     constantBytes});
    if (auto reason = op->getAttrOfType<StringAttr>(kReasonAttr))
      steps.back().reason = reason.str();
    if (isa<quant::UniformQuantizedType>(getElementType(result))) {
      steps.back().scale = getQuantParams(result).scale;
      steps.back().zeroPoint = getQuantParams(result).zeroPoint;
    }
  });
  return steps;
}
