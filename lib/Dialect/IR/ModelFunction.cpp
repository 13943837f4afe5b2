//===- ModelFunction.cpp - The function that is a model -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/ModelFunction.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/IR/Origin.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace qkit;

/// A caller's array may hold any code, so the storage range must be whole.
static bool isPortElement(Type type) {
  if (!getDtype(type).empty())
    return true;
  return isa<quant::UniformQuantizedType>(type) &&
         isQuantized(type, {8, 16, 32}) &&
         !cast<quant::QuantizedType>(type).hasStorageTypeBounds();
}

LogicalResult qkit::verifyPorts(FuncOp function) {
  if (!function.getBody().hasOneBlock() || function.getNumResults() == 0)
    return function.emitOpError(
        "is not a model: it needs one block and a result");
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    bool areGivenBits = tensor &&
                        tensor.getElementType().isSignlessInteger(1) &&
                        !llvm::is_contained(function.getArgumentTypes(), type);
    if (!tensor || !(areGivenBits || isPortElement(tensor.getElementType())))
      return function.emitOpError("expects inputs and results to be tensors of "
                                  "plain numbers, or of per-tensor codes with "
                                  "their whole storage range, but got ")
             << type;
    if (failed(
            verifyTensorType(tensor, [&] { return function.emitOpError(); })))
      return failure();
  }
  return success();
}

LogicalResult qkit::verifyModel(FuncOp function) {
  if (failed(verifyPorts(function)))
    return failure();
  constexpr size_t kMostOps = 250'000;
  if (size_t count = function.front().getOperations().size(); count > kMostOps)
    return function.emitOpError("expects at most ")
           << kMostOps << " ops, but got " << count;
  for (Operation &op : function.getOps())
    if (!isa<GraphOp, ConstantOp, KernelOp, func::ReturnOp>(op) &&
        !isSizeOp(&op))
      return op.emitOpError("cannot be part of a model")
             << (llvm::is_contained<StringRef>(
                     {"quant", "tosa"}, op.getName().getDialectNamespace())
                     ? "; run convert-tosa-to-qkit first"
                     : "");
  return success();
}

Value qkit::getFeeder(BlockArgument input) {
  auto number = getAnnotation<IntegerAttr>(input, kFedByAttr);
  return number ? input.getOwner()->back().getOperand(number.getInt())
                : Value();
}

LogicalResult qkit::verifyTies(FuncOp function) {
  llvm::SmallDenseSet<Attribute> taken;
  for (BlockArgument input : function.getArguments()) {
    Value feeder = getFeeder(input);
    if (!feeder)
      continue;
    auto refuse = [&] {
      return emitError(function.getLoc(), "the state '")
             << getTensorName(input) << "' ";
    };
    StringRef own = describeDtype(getElementType(input)),
              other = describeDtype(getElementType(feeder));
    if (own != other || isBits(feeder) ||
        failed(verifyCompatibleShape(getShape(input), getShape(feeder))))
      return refuse() << "is " << own << formatShape(getShape(input))
                      << ", but the output that feeds it is " << other
                      << formatShape(getShape(feeder));
    if (!taken.insert(getAnnotation(input, kFedByAttr)).second)
      return refuse() << "is fed by the same output as another";
  }
  return success();
}

FailureOr<FuncOp> qkit::getModelFunction(ModuleOp module) {
  if (!llvm::hasSingleElement(module.getOps()) ||
      module.getOps<FuncOp>().empty())
    return module.emitError("expects a model to be exactly one func.func");
  FuncOp function = *module.getOps<FuncOp>().begin();
  if (failed(verifyModel(function)))
    return failure();
  return function;
}

SmallVector<Value> qkit::getTensors(FuncOp function) {
  SmallVector<Value> tensors(function.getArguments());
  for (Operation &op : function.getOps())
    llvm::copy_if(op.getResults(), std::back_inserter(tensors), isTensor);
  return tensors;
}

void qkit::eraseUnusedConstants(FuncOp function) {
  for (ConstantOp op :
       llvm::make_early_inc_range(function.getOps<ConstantOp>()))
    if (op->use_empty())
      op.erase();
}

void qkit::updateFunctionType(FuncOp function) {
  function.setType(FunctionType::get(function.getContext(),
                                     function.front().getArgumentTypes(),
                                     getReturned(function).getTypes()));
}
