//===- TosaToQkit.cpp - A model from TOSA ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GraphWriter.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/ModelFunction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qkit {
#define GEN_PASS_DEF_CONVERTTOSATOQKITPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::fromtosa;

static bool isForeign(Operation &op) {
  return isa_and_present<tosa::TosaDialect, quant::QuantDialect>(
             op.getDialect()) ||
         (isa<arith::ConstantOp>(op) && isTensor(op.getResult(0)));
}

bool qkit::hasTosa(ModuleOp module) {
  return llvm::any_of(module.getOps<FuncOp>(), [](FuncOp function) {
    return llvm::any_of(function.getOps(), isForeign);
  });
}

void qkit::registerTosaDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, tosa::TosaDialect>();
}

static Shape readShape(Value shape) {
  return llvm::map_to_vector<4>(
      shape.getDefiningOp<tosa::ConstShapeOp>().getValues(),
      [](const APInt &size) { return size.getSExtValue(); });
}

static Value convertConstant(GraphWriter &b, Operation *op, Attribute values) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Type element = b.convertType(type.getElementType());
  if (auto dense = dyn_cast<DenseElementsAttr>(values);
      dense && isBits(op->getResult(0)))
    values = dense.mapValues(b.getI8Type(),
                             [](const APInt &bit) { return bit.zext(8); });
  auto storage =
      type.clone(getStorageType(b.getContext(), getElementKind(element)));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    values = DenseResourceElementsAttr::get(storage, resource.getRawHandle());
  else if (auto dense = dyn_cast<DenseElementsAttr>(values))
    values = DenseElementsAttr::getFromRawBuffer(storage, dense.getRawData());
  else
    return refuse(op, "its elements are not dense");

  // That checks a resource, before anything reads it.
  auto given =
      ConstantOp::create(b, type.clone(element), cast<ElementsAttr>(values));
  if (failed(verify(given)))
    return {};
  return isa<DenseResourceElementsAttr>(values)
             ? given
             : ConstantOp::create(b, b.getLoc(), given.getTensor(), element);
}

static Value convertSlice(GraphWriter &b, tosa::SliceOp op) {
  Value x = b.get(op.getInput1());
  Shape starts = readShape(op.getStart()), sizes = readShape(op.getSize());
  if (*llvm::min_element(starts) < 0)
    return refuse(op, "it starts before its input");
  for (auto [axis, start, size] : llvm::enumerate(starts, sizes))
    if (start != 0 || (size >= 0 && size != getShape(x)[axis]))
      x = b.emit<SliceOp>(getElementType(x), x, ValueRange(), axis, start,
                          size < 0 ? INT64_MAX : start + size);
  return x;
}

static Value convertPad(GraphWriter &b, tosa::PadOp op) {
  Value x = b.get(op.getInput1());
  std::optional<double> filler = matchScalar<double>(b, op.getPadConst());
  if (filler && isa<quant::QuantizedType>(getElementType(x)))
    x = b.recast(x, 1.0, std::llround(*filler));
  else if (filler != 0)
    return refuse(op, "it must pad with 0, or 8-bit integers with a constant");
  Shape pads = readShape(op.getPadding());
  for (size_t axis : llvm::seq(pads.size() / 2))
    if (ArrayRef<int64_t> own = ArrayRef(pads).slice(2 * axis, 2);
        own[0] || own[1])
      x = b.emit<PadOp>(getElementType(x), x, ValueRange(), axis, own);
  return x;
}

/// Gives all of them the type of the first.
static SmallVector<Value> getAlike(GraphWriter &b, ValueRange sources) {
  Type element = getElementType(b.get(sources.front()));
  return llvm::map_to_vector(
      sources, [&](Value source) { return b.retype(b.get(source), element); });
}

static Value convert(GraphWriter &b, Operation *op) {
  auto input = [&] { return b.get(op->getOperand(0)); };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](tosa::ConstOp constant) {
        return convertConstant(b, op, constant.getValues());
      })
      .Case([&](arith::ConstantOp constant) {
        return convertConstant(b, op, constant.getValue());
      })
      .Case([&](quant::QuantizeCastOp) {
        return b.emit<QuantizeOp>(
            b.convertType(getElementType(op->getResult(0))), input());
      })
      .Case([&](quant::DequantizeCastOp) {
        return b.emit<DequantizeOp>(
            b.getF32Type(),
            b.retype(input(), getElementType(op->getOperand(0))));
      })
      .Case([&](quant::StorageCastOp) {
        return b.retype(input(),
                        b.convertType(getElementType(op->getResult(0))));
      })
      .Case([&](tosa::IdentityOp) { return input(); })
      .Case([&](tosa::ReshapeOp reshape) {
        return b.reshape(input(), readShape(reshape.getShape()));
      })
      .Case([&](tosa::TransposeOp transpose) -> Value {
        return TransposeOp::create(b, b.getLoc(), input(),
                                   Shape(transpose.getPerms()));
      })
      .Case([&](tosa::ReverseOp reverse) {
        return b.emit<SliceOp>(getElementType(input()), input(), ValueRange(),
                               reverse.getAxis(), -1, -INT64_MAX, -1);
      })
      .Case([&](tosa::SliceOp slice) { return convertSlice(b, slice); })
      .Case([&](tosa::PadOp pad) { return convertPad(b, pad); })
      .Case([&](tosa::ConcatOp concat) {
        return b.emit<ConcatOp>(getElementType(input()),
                                getAlike(b, op->getOperands()),
                                concat.getAxis());
      })
      .Case([&](tosa::SelectOp) {
        SmallVector<Value> sides = getAlike(b, op->getOperands().drop_front());
        return b.emit<SelectOp>(getElementType(sides[0]), input(), sides[0],
                                sides[1]);
      })
      .Case<tosa::AvgPool2dOp, tosa::Conv2DOp, tosa::DepthwiseConv2DOp,
            tosa::MatMulOp, tosa::MaxPool2dOp, tosa::RescaleOp>(
          [&](auto) { return convertLayer(b, op); })
      .Default([&](Operation *) { return convertElementwise(b, op); });
}

/// Returns what is wrong with any op of TOSA, or nothing.
static StringRef findObstacle(GraphWriter &b, Operation *op) {
  if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
      isa<tosa::shapeType>(op->getResult(0).getType()))
    return "qkit has no such op";
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    if (value.getDefiningOp<tosa::ConstShapeOp>())
      continue;
    if (!isTensor(value) || !b.convertType(getElementType(value)))
      return "its tensors must have a rank, and hold f32, booleans, or "
             "integers of 8 to 64 bits";
  }
  auto mode = op->getAttrOfType<tosa::NanPropagationModeAttr>("nan_mode");
  if (mode && mode.getValue() == tosa::NanPropagationMode::IGNORE &&
      isFloat(op->getOperand(0)))
    return "qkit does not ignore NaNs";
  return "";
}

/// The converter of TensorFlow Lite lists the names in an attribute.
static void namePorts(FuncOp function) {
  auto entry = function->getAttrOfType<DictionaryAttr>("tf.entry_function");
  for (bool areInputs : {true, false}) {
    auto list = entry
                    ? entry.getAs<StringAttr>(areInputs ? "inputs" : "outputs")
                    : nullptr;
    SmallVector<StringRef> names;
    if (list)
      list.getValue().split(names, ',');
    if (names.size() !=
        (areInputs ? function.getNumArguments() : function.getNumResults()))
      continue;
    for (auto [number, name] : llvm::enumerate(names)) {
      auto text = StringAttr::get(function.getContext(), name);
      areInputs ? function.setArgAttr(number, kNameAttr, text)
                : function.setResultAttr(number, kNameAttr, text);
    }
  }
}

static LogicalResult convert(FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("must have one block to be converted");
  auto b = GraphWriter(function.getLoc(), function.getContext());

  // TOSA's ops need their types until the end, so they keep their own
  // arguments.
  Block &body = function.front();
  unsigned inputs = body.getNumArguments();
  for (BlockArgument input : llvm::to_vector(body.getArguments())) {
    Type element =
        isTensor(input) ? b.convertType(getElementType(input)) : nullptr;
    if (!element)
      return emitError(input.getLoc(), "cannot convert an input of type ")
             << input.getType();
    b.converted.map(input, body.addArgument(withElementType(input, element),
                                            input.getLoc()));
  }

  for (Operation &op : body) {
    b.setInsertionPoint(&op);
    b.setLoc(op.getLoc());
    if (!isForeign(op)) {
      for (OpOperand &operand : op.getOpOperands()) {
        Value source = operand.get();
        Type element = isTensor(source) ? getElementType(source) : nullptr;
        if (b.converted.contains(source))
          operand.set(isa<quant::QuantizedType>(element)
                          ? b.retype(b.get(source), element)
                          : b.get(source));
      }
    } else if (!isa<tosa::ConstShapeOp>(op)) {
      StringRef obstacle = findObstacle(b, &op);
      Value result = obstacle.empty() ? convert(b, &op) : refuse(&op, obstacle);
      if (!result || (result.getDefiningOp<GraphOp>() &&
                      failed(verify(result.getDefiningOp()))))
        return failure();
      b.converted.map(op.getResult(0), result);
    }
  }

  // That leaves the ops for sums that a later rescale has rounded.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isForeign(op) || isOpTriviallyDead(&op))
      op.erase();
  body.eraseArguments(0, inputs);
  updateFunctionType(function);
  namePorts(function);
  return success();
}

namespace {
struct ConvertTosaToQkit
    : qkit::impl::ConvertTosaToQkitPassBase<ConvertTosaToQkit> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (llvm::any_of(function.getOps(), isForeign) &&
          failed(convert(function)))
        return signalPassFailure();
  }
};
} // namespace
