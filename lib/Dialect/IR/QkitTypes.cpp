//===- QkitTypes.cpp - Helpers for tensor types ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitTypes.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include <cmath>

using namespace mlir;
using namespace qkit;
using quant::QuantizedType;
using quant::UniformQuantizedPerAxisType;
using quant::UniformQuantizedType;

static_assert(kDynamic == ShapedType::kDynamic);

bool qkit::isQuantized(Type type, ArrayRef<unsigned> widths) {
  if (!isa<UniformQuantizedType, UniformQuantizedPerAxisType>(type))
    return false;
  auto quantized = cast<QuantizedType>(type);
  auto storage = dyn_cast<IntegerType>(quantized.getStorageType());
  return storage && quantized.getExpressedType().isF32() &&
         llvm::is_contained(widths, storage.getWidth()) &&
         (storage.getWidth() < 32 || quantized.isSigned());
}

bool qkit::isActivationCode(Type type) {
  return isa<UniformQuantizedType>(type) && isQuantized(type, {8, 16}) &&
         getElementKind(type) != ElementKind::U16;
}

bool qkit::isWeightCode(Type type) {
  if (!isQuantized(type, {16}))
    return isQuantized(type, {8});
  auto perAxis = dyn_cast<UniformQuantizedPerAxisType>(type);
  bool isSymmetric =
      perAxis ? llvm::all_of(perAxis.getZeroPoints(), std::logical_not())
              : getQuantParams(type).zeroPoint == 0;
  return isSymmetric && getElementKind(type) == ElementKind::I16 &&
         getQuantParams(type).min > INT16_MIN;
}

bool qkit::isUnsignedByteCode(Type type) {
  return isActivationCode(type) && getElementKind(type) == ElementKind::U8;
}

template <unsigned Width, IntegerType::SignednessSemantics Signedness>
static Type getInteger(MLIRContext *context) {
  return IntegerType::get(context, Width, Signedness);
}

template <typename Float>
static Type getFloat(MLIRContext *context) {
  return Float::get(context);
}

namespace {
struct PlainType {
  llvm::StringLiteral dtype;
  Type (*get)(MLIRContext *);
};
} // namespace

static constexpr std::array<PlainType, 22> kPlainTypes = {{
    {"float32", getFloat<Float32Type>},
    {"int64", getInteger<64, IntegerType::Signless>},
    {"int32", getInteger<32, IntegerType::Signless>},
    {"int16", getInteger<16, IntegerType::Signless>},
    {"int8", getInteger<8, IntegerType::Signless>},
    {"int4", getInteger<4, IntegerType::Signless>},
    {"int2", getInteger<2, IntegerType::Signless>},
    {"uint64", getInteger<64, IntegerType::Unsigned>},
    {"uint32", getInteger<32, IntegerType::Unsigned>},
    {"uint16", getInteger<16, IntegerType::Unsigned>},
    {"uint8", getInteger<8, IntegerType::Unsigned>},
    {"uint4", getInteger<4, IntegerType::Unsigned>},
    {"uint2", getInteger<2, IntegerType::Unsigned>},
    {"bool", getInteger<1, IntegerType::Unsigned>},
    {"float64", getFloat<Float64Type>},
    {"float16", getFloat<Float16Type>},
    {"bfloat16", getFloat<BFloat16Type>},
    {"float8_e4m3fn", getFloat<Float8E4M3FNType>},
    {"float8_e4m3fnuz", getFloat<Float8E4M3FNUZType>},
    {"float8_e5m2", getFloat<Float8E5M2Type>},
    {"float8_e5m2fnuz", getFloat<Float8E5M2FNUZType>},
    {"float4_e2m1fn", getFloat<Float4E2M1FNType>},
}};

StringRef qkit::getDtype(Type elementType) {
  for (const PlainType &plain : kPlainTypes)
    if (plain.get(elementType.getContext()) == elementType)
      return plain.dtype;
  return "";
}

Type qkit::getPlainType(MLIRContext *context, StringRef dtype) {
  for (const PlainType &plain : kPlainTypes)
    if (plain.dtype == dtype)
      return plain.get(context);
  return {};
}

StringRef qkit::describeDtype(Type elementType) {
  StringRef plain = getDtype(elementType);
  return plain.empty() ? stringifyKind(getElementKind(elementType)) : plain;
}

ElementKind qkit::getElementKind(Type elementType) {
  if (elementType.isF32())
    return ElementKind::F32;
  if (isa<Float16Type, Float64Type>(elementType))
    return elementType.isF16() ? ElementKind::F16 : ElementKind::F64;
  auto quantized = dyn_cast<QuantizedType>(elementType);
  bool isSigned =
      quantized ? quantized.isSigned() : elementType.isSignlessInteger();
  switch (quantized ? quantized.getStorageTypeIntegralWidth()
                    : elementType.getIntOrFloatBitWidth()) {
  case 64:
    return ElementKind::I64;
  case 32:
    return ElementKind::I32;
  case 16:
    return isSigned ? ElementKind::I16 : ElementKind::U16;
  case 8:
    return isSigned ? ElementKind::I8 : ElementKind::U8;
  default:
    return ElementKind::U8;
  }
}

Type qkit::getStorageType(MLIRContext *context, ElementKind kind) {
  return visitKind(kind, [&]<typename T>(T) -> Type {
    if (std::is_same_v<T, Half>)
      return Float16Type::get(context);
    if (std::is_same_v<T, float>)
      return Float32Type::get(context);
    if (std::is_same_v<T, double>)
      return Float64Type::get(context);
    return IntegerType::get(context, sizeof(T) * CHAR_BIT,
                            std::is_signed_v<T> ? IntegerType::Signless
                                                : IntegerType::Unsigned);
  });
}

std::optional<int64_t> qkit::getQuantizedAxis(Type elementType) {
  if (auto perAxis = dyn_cast<UniformQuantizedPerAxisType>(elementType))
    return perAxis.getQuantizedDimension();
  return std::nullopt;
}

static std::pair<double, int64_t> getScaleAndZeroPoint(Type type,
                                                       int64_t index) {
  if (auto perAxis = dyn_cast<UniformQuantizedPerAxisType>(type))
    return {perAxis.getScales()[index], perAxis.getZeroPoints()[index]};
  auto perTensor = cast<UniformQuantizedType>(type);
  return {perTensor.getScale(), perTensor.getZeroPoint()};
}

QuantParams qkit::getQuantParams(Type elementType, int64_t index) {
  auto quantized = cast<QuantizedType>(elementType);
  auto [scale, zeroPoint] = getScaleAndZeroPoint(elementType, index);
  return {static_cast<float>(scale), static_cast<int32_t>(zeroPoint),
          static_cast<int32_t>(quantized.getStorageTypeMin()),
          static_cast<int32_t>(quantized.getStorageTypeMax())};
}

// (T1)
static LogicalResult verifyScale(double scale,
                                 function_ref<InFlightDiagnostic()> emitError) {
  auto narrow = static_cast<float>(scale);
  if (!std::isnormal(narrow) || narrow < 0)
    return emitError() << "expects a positive, normal scale, but got " << scale;
  if (narrow != scale)
    return emitError() << "expects a scale that is exact in f32, but got "
                       << scale << "; the nearest is "
                       << llvm::formatv("{0:e16}", double{narrow}).str();
  return success();
}

Type qkit::getQuantizedType(Location loc, ElementKind kind,
                            ArrayRef<float> scales,
                            ArrayRef<int64_t> zeroPoints,
                            std::optional<int64_t> axis, bool dropLowest) {
  auto emit = [&] { return emitError(loc); };
  if (isFloating(kind) || kind == ElementKind::I64) {
    emit() << "expects integer storage of up to 32 bits for a quantized type, "
              "but got "
           << stringifyKind(kind);
    return {};
  }
  if (scales.empty() || scales.size() != zeroPoints.size() ||
      (!axis && scales.size() != 1)) {
    emit() << "expects one scale and zero point for each "
           << (axis ? "channel" : "tensor") << ", but got " << scales.size()
           << " and " << zeroPoints.size();
    return {};
  }
  for (float scale : scales)
    if (failed(verifyScale(scale, emit)))
      return {};

  Builder builder(loc.getContext());
  Type attributeType = getStorageType(loc.getContext(), kind);
  bool isSigned = !attributeType.isUnsignedInteger();
  unsigned width = attributeType.getIntOrFloatBitWidth();
  unsigned flags = isSigned ? quant::QuantizationFlags::Signed : 0;
  Type storage = builder.getIntegerType(width), f32 = builder.getF32Type();
  int64_t min =
      QuantizedType::getDefaultMinimumForInteger(isSigned, width) + dropLowest;
  int64_t max = QuantizedType::getDefaultMaximumForInteger(isSigned, width);
  if (!axis)
    return UniformQuantizedType::get(flags, storage, f32, scales.front(),
                                     zeroPoints.front(), min, max);
  return UniformQuantizedPerAxisType::getChecked(
      emit, flags, storage, f32, SmallVector<double>(scales), zeroPoints,
      static_cast<int32_t>(*axis), min, max);
}

Type qkit::permuteElementType(Type elementType, ArrayRef<int64_t> permutation) {
  auto type = dyn_cast<UniformQuantizedPerAxisType>(elementType);
  if (!type)
    return elementType;
  const auto *moved = llvm::find(permutation, type.getQuantizedDimension());
  return UniformQuantizedPerAxisType::get(
      type.getFlags(), type.getStorageType(), type.getExpressedType(),
      type.getScales(), type.getZeroPoints(),
      static_cast<int32_t>(moved - permutation.begin()),
      type.getStorageTypeMin(), type.getStorageTypeMax());
}

LogicalResult
qkit::verifyTensorType(RankedTensorType type,
                       function_ref<InFlightDiagnostic()> emitError) {
  // (T4)
  ArrayRef<int64_t> shape = type.getShape();
  if (type.getRank() > kLargestRank)
    return emitError() << "expects a rank of at most " << kLargestRank
                       << ", but got " << type.getRank();
  if (countElements(llvm::filter_to_vector(
          shape, [](int64_t size) { return size > 0; })) > kMostElements)
    return emitError() << "expects at most 2^40 elements, but got shape "
                       << formatShape(shape);
  if (type.getEncoding())
    return emitError() << "expects a tensor without an encoding";

  auto quantized = dyn_cast<QuantizedType>(type.getElementType());
  if (!quantized)
    return success();

  // (T3)
  int64_t count = 1;
  if (auto perAxis = dyn_cast<UniformQuantizedPerAxisType>(quantized)) {
    count = std::ssize(perAxis.getScales());
    int64_t axis = perAxis.getQuantizedDimension();
    if (axis >= type.getRank() || shape[axis] != count)
      return emitError() << "expects one scale for each index of axis " << axis
                         << " of " << formatShape(shape) << ", but got "
                         << count;
  }

  // (T1), (T2)
  bool isWide = quantized.getStorageTypeIntegralWidth() == 32;
  int64_t least = isWide ? 0 : quantized.getStorageTypeMin();
  int64_t greatest = isWide ? 0 : quantized.getStorageTypeMax();
  for (int64_t index = 0; index < count; ++index) {
    auto [scale, zeroPoint] = getScaleAndZeroPoint(quantized, index);
    if (failed(verifyScale(scale, emitError)))
      return failure();
    if (zeroPoint < least || zeroPoint > greatest)
      return emitError() << "expects a zero point in [" << least << ", "
                         << greatest << "], but got " << zeroPoint;
  }
  return success();
}
