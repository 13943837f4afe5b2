//===- DataOps.cpp - Ops that hold or move data ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Runtime/Abi.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

#include <cstring>

using namespace mlir;
using namespace qkit;

//===----------------------------------------------------------------------===//
// ConstantOp
//===----------------------------------------------------------------------===//

DenseResourceElementsAttr qkit::createResource(RankedTensorType type,
                                               StringRef name,
                                               const Tensor &bytes) {
  return DenseResourceElementsAttr::get(
      type, name,
      UnmanagedAsmResourceBlob::allocateWithAlign(
          bytes.getValues<char>(), kBufferAlignment,
          [bytes](void *, size_t, size_t) {}));
}

/// Given a name that is taken, MLIR would try each suffix in turn from 1.
static std::string nameNextBlob(MLIRContext *context) {
  size_t count = 0;
  DenseResourceElementsHandle::getManagerInterface(context)
      .getBlobManager()
      .getBlobMap([&](const auto &blobs) { count = blobs.size(); });
  return "data_" + std::to_string(count);
}

void ConstantOp::build(OpBuilder &builder, OperationState &state,
                       const Tensor &tensor, Type elementType) {
  if (elementType.isSignlessInteger(1)) {
    auto type = RankedTensorType::get(tensor.getShape(), elementType);
    SmallVector<bool> bits(tensor.getValues<uint8_t>());
    return build(builder, state, type, DenseElementsAttr::get(type, bits));
  }
  // An inline attribute reads better, but is hashed and kept for good.
  constexpr int64_t kMostInline = 64;
  auto type = RankedTensorType::get(
      tensor.getShape(),
      getStorageType(builder.getContext(), tensor.getKind()));
  ArrayRef<char> bytes(tensor.getBytes().data(), tensor.getBytes().size());
  ElementsAttr value;
  if (tensor.size() <= kMostInline)
    value = DenseElementsAttr::getFromRawBuffer(type, bytes);
  else
    value = createResource(type, nameNextBlob(builder.getContext()),
                           Tensor::copyBytes(tensor.getBytes()));
  build(builder, state, type.clone(elementType), value);
}

Tensor ConstantOp::getTensor() {
  ElementKind kind = getElementKind(getResult());
  ArrayRef<int64_t> shape = getType().getShape();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(getValue()))
    return Tensor::borrow(kind, shape, resource.getData().data());

  auto dense = cast<DenseElementsAttr>(getValue());
  if (isBits(getResult())) {
    Tensor bits(kind, shape);
    llvm::copy(dense.getValues<bool>(), bits.getValues<uint8_t>().begin());
    return bits;
  }
  ArrayRef<char> bytes = dense.getRawData();
  if (!dense.isSplat())
    return Tensor::borrow(kind, shape, bytes.data());
  Tensor tensor(kind, shape);
  for (int64_t i = 0, e = tensor.size(); i < e; ++i)
    std::memcpy(tensor.data() + i * bytes.size(), bytes.data(), bytes.size());
  return tensor;
}

// constant (C2)
static LogicalResult verifyPayloadSize(ConstantOp op) {
  int64_t count = op.getType().getNumElements();
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource) {
    if (op.getValue().isSplat() && count > (1 << 28))
      return op.emitOpError(
                 "expects a splat of at most 2^28 elements, but got ")
             << count;
    return success();
  }
  int64_t elementSize = getElementSize(getElementKind(op.getResult()));
  ArrayRef<char> bytes = resource.getData();
  if (std::ssize(bytes) != count * elementSize)
    return op.emitOpError("expects a blob of ")
           << count * elementSize << " bytes, but got " << bytes.size();
  if (!llvm::isAddrAligned(llvm::Align(elementSize), bytes.data()))
    return op.emitOpError("expects a blob aligned to ")
           << elementSize << " bytes";
  return success();
}

// constant (C3)
static LogicalResult verifyCodes(ConstantOp op) {
  QuantParams params = getQuantParams(op.getResult());
  Tensor codes = op.getTensor();
  return visitKind(codes.getKind(), [&]<typename T>(T) -> LogicalResult {
    if constexpr (std::is_integral_v<T>) {
      if (params.min == std::numeric_limits<T>::min() &&
          params.max == std::numeric_limits<T>::max())
        return success();
      for (T code : codes.getValues<T>())
        if (code < params.min || code > params.max)
          return op.emitOpError("expects codes in [")
                 << params.min << ", " << params.max << "], but got "
                 << int64_t{code};
    }
    return success();
  });
}

LogicalResult ConstantOp::verify() {
  if (failed(verifyTensorType(getType(), [&] { return emitOpError(); })))
    return failure();
  // constant (C1)
  Type expected = getType();
  if (!isBits(getResult()))
    expected = getType().clone(
        getStorageType(getContext(), getElementKind(getResult())));
  else if (isa<DenseResourceElementsAttr>(getValue()))
    return emitOpError("expects bits to be dense, not a resource");
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(getValue()) ||
      getValue().getType() != expected || !getType().hasStaticShape())
    return emitOpError("expects a dense value of type ")
           << expected << ", but got " << getValue().getType();
  if (failed(verifyPayloadSize(*this)))
    return failure();
  if (!isa<quant::QuantizedType>(getType().getElementType()))
    return success();
  return verifyCodes(*this);
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

std::optional<Tensor> qkit::matchConstant(Value value) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return constant.getTensor();
  return std::nullopt;
}

Value qkit::createFloats(OpBuilder &builder, Location loc,
                         ArrayRef<int64_t> shape, ArrayRef<float> values) {
  return ConstantOp::create(
      builder, loc, Tensor::borrow(ElementKind::F32, shape, values.data()),
      builder.getF32Type());
}

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ReshapeOp::inferShape() {
  ArrayRef<int64_t> input = qkit::getShape(getInput());
  Shape shape(getShape());
  // The copied dimensions cancel, whether they are known or not.
  Shape inputRest(input), resultRest;
  int64_t *inferred = nullptr;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size > 0) {
      resultRest.push_back(size);
    } else if (size == 0 && axis < input.size()) {
      size = std::exchange(inputRest[axis], 1);
    } else if (size == -1 && !inferred) {
      inferred = &size;
      size = kDynamic;
    } else {
      // reshape (C1)
      return emitOpError("expects sizes, at most one -1, and 0 only on an axis "
                         "of the input, but got [")
             << getShape() << "]";
    }
  }
  if (ShapedType::isDynamicShape(inputRest))
    return shape;

  // reshape (C2)
  auto [left, remainder] =
      std::div(countElements(inputRest), countElements(resultRest));
  if (remainder != 0 || (!inferred && left != 1))
    return emitOpError("cannot reshape ")
           << formatShape(input) << " to [" << getShape() << "]";
  if (inferred)
    *inferred = left;
  return shape;
}

Value qkit::lookThroughReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

LogicalResult ReshapeOp::verify() {
  // reshape (C3)
  for (Value tensor : {getInput(), getResult()})
    if (ArrayRef<int64_t> shape = qkit::getShape(tensor);
        isBits(tensor) &&
        (shape.empty() || shape.back() == kDynamic || shape.back() % 8 != 0))
      return emitOpError("expects bits in rows of whole bytes, but got ")
             << formatShape(shape);
  return success();
}

/// Returns whether both shapes are static, or are the same batch of samples.
static bool keepsSamples(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return (ShapedType::isStaticShape(from) && ShapedType::isStaticShape(to)) ||
         (isBatch(from) && isBatch(to) &&
          countElements(from) == countElements(to));
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType() && getType().getNumDynamicDims() <= 1)
    return getInput();

  auto earlier = getInput().getDefiningOp<ReshapeOp>();
  Shape shape(getType().getShape());
  if (!earlier || !keepsSamples(qkit::getShape(earlier.getInput()), shape) ||
      !keepsSamples(earlier.getType().getShape(), shape))
    return {};
  llvm::replace(shape, kDynamic, int64_t{0});
  setShape(shape);
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// TransposeOp
//===----------------------------------------------------------------------===//

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> permutation) {
  auto type = RankedTensorType::get(
      applyPermutation(getShape(input), permutation),
      permuteElementType(getElementType(input), permutation));
  build(builder, state, type, input, permutation);
}

FailureOr<Shape> TransposeOp::inferShape() {
  // transpose (C1)
  ArrayRef<int64_t> input = getShape(getInput());
  if (getPermutation().size() != input.size() ||
      !isPermutationVector(getPermutation()))
    return emitOpError("expects a permutation of ")
           << input.size() << " axes, but got [" << getPermutation() << "]";
  return Shape(applyPermutation(input, getPermutation()));
}

LogicalResult TransposeOp::verify() {
  // transpose (C3)
  if (isBits(getInput()))
    return emitOpError(
        "cannot move bits, which are packed along the last axis");

  // transpose (C2)
  Type expected =
      permuteElementType(getElementType(getInput()), getPermutation());
  if (getType().getElementType() != expected)
    return emitOpError("expects element type ")
           << expected << ", but got " << getType().getElementType();
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  auto earlier = getInput().getDefiningOp<TransposeOp>();
  if (!earlier)
    return {};
  setPermutation(applyPermutation(earlier.getPermutation(), getPermutation()));
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// ConcatOp
//===----------------------------------------------------------------------===//

FailureOr<Shape> ConcatOp::inferShape() {
  // concat (C1)
  if (getInputs().empty())
    return emitOpError("expects at least one input");
  ArrayRef<int64_t> first = getShape(getInputs().front());
  if (failed(qkit::detail::getShapeWithAxis(*this, getAxis())))
    return failure();

  Shape shape(first);
  for (Value input : getInputs().drop_front()) {
    ArrayRef<int64_t> next = getShape(input);
    bool agrees = next.size() == shape.size();
    for (auto [axis, size, nextSize] :
         llvm::enumerate(shape, agrees ? next : ArrayRef(shape))) {
      if (axis == getAxis())
        size = size == kDynamic || nextSize == kDynamic ? kDynamic
                                                        : size + nextSize;
      else if (size == kDynamic)
        size = nextSize;
      else
        agrees &= nextSize == kDynamic || nextSize == size;
    }
    // concat (C2)
    if (!agrees)
      return emitOpError("expects shapes that differ only along axis ")
             << getAxis() << ", but got " << formatShape(first) << " and "
             << formatShape(next);
  }
  return shape;
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  return getInputs().size() == 1 ? getInputs().front() : Value();
}
