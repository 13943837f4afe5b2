//===- QkitTypes.h - Helpers for tensor types -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITTYPES_H
#define QKIT_DIALECT_IR_QKITTYPES_H

#include "qkit/Dialect/IR/MLIR.h"
#include "qkit/Numerics/Quantization.h"
#include "qkit/Numerics/Tensor.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"

namespace qkit {

inline constexpr int64_t kLargestRank = 8, kMostElements = int64_t{1} << 40;

/// Any other value of a model is an `index`.
inline bool isTensor(Value value) {
  return llvm::isa<RankedTensorType>(value.getType());
}
inline ArrayRef<int64_t> getShape(Value tensor) {
  return llvm::cast<RankedTensorType>(tensor.getType()).getShape();
}

inline Type getElementType(Value tensor) {
  return llvm::cast<RankedTensorType>(tensor.getType()).getElementType();
}

inline bool isFloat(Value value) {
  return isTensor(value) && getElementType(value).isF32();
}
inline bool isBoolean(Value tensor) {
  return getElementType(tensor).isUnsignedInteger(1);
}
inline bool isBits(Value tensor) {
  return getElementType(tensor).isSignlessInteger(1);
}

/// Returns whether the first dimension of `shape`, and no other, is unknown.
inline bool isBatch(ArrayRef<int64_t> shape) {
  return !shape.empty() && shape.front() == kDynamic &&
         mlir::ShapedType::isStaticShape(shape.drop_front());
}

/// Returns the type of `tensor` with other elements.
inline RankedTensorType withElementType(Value tensor, Type elementType) {
  return RankedTensorType::get(getShape(tensor), elementType);
}

/// Returns whether `type` is uniformly quantized f32 with one of the given
/// storage widths. 32-bit storage must be signed.
bool isQuantized(Type type, ArrayRef<unsigned> widths);

/// Return whether integer ops take `type` for activations, or for weights. Two
/// products of 16-bit codes fit 32 bits only if no weight is -32768.
bool isActivationCode(Type type);
bool isWeightCode(Type type);
bool isUnsignedByteCode(Type type);

/// Convert between a plain type and its name in NumPy or ml_dtypes, such as
/// `bfloat16`. Anything else gives an empty name, or null.
StringRef getDtype(Type elementType);
Type getPlainType(MLIRContext *context, StringRef dtype);
/// Returns the name of a plain type, or else that of the storage.
StringRef describeDtype(Type elementType);

/// Returns how elements of a type that qkit accepts are stored. A `Tensor`
/// has a byte for each bit.
ElementKind getElementKind(Type elementType);
inline ElementKind getElementKind(Value tensor) {
  return getElementKind(getElementType(tensor));
}

/// Returns the builtin type that holds `kind` in an attribute.
Type getStorageType(MLIRContext *context, ElementKind kind);

/// Returns the axis of a per-axis quantized type.
std::optional<int64_t> getQuantizedAxis(Type elementType);

/// Returns the parameters of a quantized type at `index` along its axis, which
/// a per-tensor type ignores.
QuantParams getQuantParams(Type elementType, int64_t index = 0);
inline QuantParams getQuantParams(Value tensor, int64_t index = 0) {
  return getQuantParams(getElementType(tensor), index);
}

/// Returns a type with the whole range of `kind`: per tensor, with one scale
/// and zero point, unless there is an `axis`. Reports what is wrong and returns
/// null.
Type getQuantizedType(Location loc, ElementKind kind, ArrayRef<float> scales,
                      ArrayRef<int64_t> zeroPoints,
                      std::optional<int64_t> axis = std::nullopt,
                      bool dropLowest = false);

/// Returns the element type of a tensor after it is transposed.
Type permuteElementType(Type elementType, ArrayRef<int64_t> permutation);

/// Checks the dialect's constraints (T1) to (T4).
LogicalResult
verifyTensorType(RankedTensorType type,
                 function_ref<mlir::InFlightDiagnostic()> emitError);

} // namespace qkit

#endif // QKIT_DIALECT_IR_QKITTYPES_H
