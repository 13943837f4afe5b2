//===- QkitToLinalg.cpp - A model in upstream dialects --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/IR/SizeAnalysis.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qkit {
#define GEN_PASS_DEF_CONVERTQKITTOLINALGPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

static Type convertType(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return tensor.clone(convertElementType(tensor.getElementType()));
}

static Scalar applyToSizes(SizeOperation operation, Scalar lhs, Scalar rhs) {
  switch (operation) {
  case SizeOperation::Add:
    return lhs + rhs;
  case SizeOperation::Mul:
    return lhs * rhs;
  case SizeOperation::Div: {
    Scalar isZero = rhs.equals(0), divisor = isZero.select(1, rhs);
    return isZero.select(0, (lhs - modulo(lhs, divisor)) / divisor);
  }
  case SizeOperation::Min:
    return lhs.min(rhs);
  case SizeOperation::Max:
    return lhs.max(rhs);
  case SizeOperation::Broadcast:
    return lhs.equals(1).select(rhs, lhs);
  }
  llvm_unreachable("unknown operation");
}

namespace {
/// Writes a new function beside a model. Patterns would not do: an op's sizes,
/// and which of them broadcast, follow from all the ops before it.
class ModelConverter {
public:
  explicit ModelConverter(FuncOp model)
      : model(model), b(model.getLoc(), model) {}

  LogicalResult convert();

private:
  LogicalResult verifySizes(GraphOp op);
  Scalars compute(TensorBuilder &builder, ArrayRef<Size> sizes);
  Array lookUp(TensorBuilder &builder, Value tensor);
  void convert(ConstantOp op);
  void convert(GraphOp op);
  Value convertResult(Value tensor);

  FuncOp model;
  TensorBuilder b;
  SizeAnalysis analysis{{.assumesEqual = true}};
  IRMapping converted;

  /// By symbol of the analysis.
  SmallVector<Value> symbols = {nullptr};
};
} // namespace

LogicalResult ModelConverter::verifySizes(GraphOp op) {
  Sizes sizes = analysis.getSizes(op->getResult(0));
  if (auto sized = dyn_cast<SizedOp>(*op))
    sizes.append(analysis.getSizeOperands(sized));
  auto resize = dyn_cast<ResizeOp>(*op);
  auto isOpen = [&](Value tensor) {
    return getShape(tensor)[resize.getAxis()] == kDynamic;
  };
  if (llvm::any_of(sizes, std::mem_fn(&Size::isPoison)) ||
      (resize && (isOpen(resize) || isOpen(resize.getInput()))))
    return op->emitOpError("needs static sizes; run qkit-specialize-shapes "
                           "with fix-lengths first");
  return success();
}

Scalars ModelConverter::compute(TensorBuilder &builder, ArrayRef<Size> sizes) {
  using Known = std::optional<Scalar>;
  return llvm::map_to_vector<4>(sizes, [&](const Size &size) {
    return *size.compute<Known>(
        {[&](int64_t number) -> Known { return builder.index(number); },
         [&](unsigned symbol) -> Known {
           return Scalar(builder, symbols[symbol]);
         },
         [](SizeOperation operation, Known lhs, Known rhs) -> Known {
           return applyToSizes(operation, *lhs, *rhs);
         }});
  });
}

/// Only a size of 1 that is in the type can broadcast.
Array ModelConverter::lookUp(TensorBuilder &builder, Value tensor) {
  return Array(builder, converted.lookup(tensor), getElementType(tensor))
      .cast(getStaticShape(analysis.getSizes(tensor)));
}

void ModelConverter::convert(ConstantOp op) {
  auto type = cast<ShapedType>(convertType(op.getType()));
  ElementsAttr values = op.getValue();
  Tensor tensor = op.getTensor();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    values = DenseResourceElementsAttr::get(type, resource.getRawHandle());
  else if (!isBits(op))
    values = DenseElementsAttr::getFromRawBuffer(
        type, {tensor.getBytes().data(), tensor.getBytes().size()});
  b.setLoc(op.getLoc());
  converted.map(op.getResult(), b.constant(values).tensor);
}

void ModelConverter::convert(GraphOp op) {
  Lowering own(op);
  own.setInsertionPointToEnd(b.getBlock());
  for (Value operand : getDataOperands(op))
    own.operands.push_back(lookUp(own, operand));
  if (auto sized = dyn_cast<SizedOp>(*op))
    own.givenSizes = compute(own, analysis.getSizeOperands(sized));
  own.sizes = compute(own, analysis.getSizes(op->getResult(0)));
  auto results =
      llvm::TypeSwitch<Operation *, SmallVector<Array, 3>>(op)
          .Case<AddOp, AttentionOp, AvgPoolOp, BatchMatMulOp, BatchNormOp,
                BinarizeActivationsOp, BinarizeActivationsGradOp,
                BinarizeWeightsOp, BinaryConvOp, BinaryMatMulOp, BlockMatMulOp,
                BroadcastOp, CastOp, ClipOp, CompareOp, ConcatOp, ConvOp,
                CumSumOp, DequantizeOp, DivOp, FromSizesOp, GatherOp,
                GatherReduceOp, HadamardOp, IntegerOp, IotaOp, LutOp, MathOp,
                MatMulOp, MaxPoolOp, MinimumOp, MulOp, NormalizeOp, PackBitsOp,
                PadOp, QuantizeOp, RecastOp, RecurrenceOp, ReduceOp, ReluGradOp,
                ReluOp, RequantizeOp, ReshapeOp, ResizeOp, RoundRowsOp,
                RowwiseDequantizeOp, RowwiseQuantizeOp, ScatterOp, SelectOp,
                SigmoidOp, SignOp, SliceOp, SoftmaxOp, SparseLengthsReduceOp,
                StepOp, SubOp, SuppressOp, TakeOp, TopKOp, TransposeOp,
                UnpackColumnsOp, UnpackOp>([&](auto concrete) {
            return SmallVector<Array, 3>{lower(concrete, own)};
          })
          .DefaultUnreachable("a graph op has no lowering");
  for (auto [result, array] : llvm::zip_equal(op->getResults(), results))
    converted.map(result, array.tensor);
}

/// One NaN leaves a model.
Value ModelConverter::convertResult(Value tensor) {
  Array result = lookUp(b, tensor);
  if (result.isFloat())
    result = b.map(result.getSizes(), result, [](ArrayRef<Scalar> x) {
      return x[0].isNan().select(NAN, x[0]);
    });
  return result.cast(getShape(tensor)).tensor;
}

LogicalResult ModelConverter::convert() {
  if (failed(verifyModel(model)) || failed(analysis.analyze(model)))
    return failure();
  if (auto kernels = model.getOps<KernelOp>(); !kernels.empty())
    return (*kernels.begin())
        .emitOpError("is past the graph; convert the model before qkit-fuse");
  for (GraphOp op : model.getOps<GraphOp>())
    if (failed(verifySizes(op)))
      return failure();

  auto function = FuncOp::create(
      b, model.getName(),
      b.getFunctionType(
          llvm::map_to_vector(model.getArgumentTypes(), convertType),
          llvm::map_to_vector(model.getResultTypes(), convertType)));
  function.setVisibility(model.getVisibility());
  b.setInsertionPointToEnd(function.addEntryBlock());
  converted.map(model.getArguments(), function.getArguments());
  for (Value input : function.getArguments())
    for (Scalar size : Array(b, input).getSizes())
      symbols.push_back(size.getValue());
  for (const auto &[lhs, rhs, isAtMost] : analysis.getRequirements()) {
    Scalars sides = compute(b, {lhs, rhs});
    b.require(isAtMost ? sides[0] <= sides[1] : sides[0].equals(sides[1]),
              "the sizes of the inputs do not suit the model");
  }

  for (Operation &op : model.front()) {
    if (auto constant = dyn_cast<ConstantOp>(op))
      convert(constant);
    else if (auto graphOp = dyn_cast<GraphOp>(op))
      convert(graphOp);
  }
  b.setLoc(model.front().back().getLoc());
  func::ReturnOp::create(
      b, llvm::map_to_vector(getReturned(model), [&](Value tensor) {
        return convertResult(tensor);
      }));
  model.erase();

  // Each formula has made its own constants and sizes.
  IRRewriter rewriter(b.getContext());
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return success();
}

namespace {
struct ConvertQkitToLinalg
    : qkit::impl::ConvertQkitToLinalgPassBase<ConvertQkitToLinalg> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module.getOps<FuncOp>().empty()) {
      emitError(module.getLoc(), "expects a model, as a func.func");
      return signalPassFailure();
    }
    for (FuncOp function : llvm::to_vector(module.getOps<FuncOp>()))
      if (failed(ModelConverter(function).convert()))
        return signalPassFailure();
    for (NamedAttribute attribute :
         llvm::to_vector(module->getDiscardableAttrs()))
      if (isa_and_present<QkitDialect>(attribute.getNameDialect()))
        module->removeDiscardableAttr(attribute.getName());
  }
};
} // namespace
