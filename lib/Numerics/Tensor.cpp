//===- Tensor.cpp - Tensors in host memory --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Numerics/Tensor.h"

#include "qkit/Runtime/Abi.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <new>

using namespace qkit;

int64_t qkit::countElements(ArrayRef<int64_t> shape) {
  assert(!llvm::is_contained(shape, kDynamic) && "the shape is not static");
  return countElements(shape, /*dynamicSize=*/1);
}

int64_t qkit::countElements(ArrayRef<int64_t> shape, int64_t dynamicSize) {
  uint64_t count = 1;
  for (int64_t size : shape)
    count = llvm::SaturatingMultiply<uint64_t>(
        count, size == kDynamic ? dynamicSize : size);
  // Far enough from overflow to be turned into bytes.
  return static_cast<int64_t>(std::min(count, uint64_t{1} << 56));
}

Shape qkit::getDenseStrides(ArrayRef<int64_t> shape, int64_t elementSize) {
  Shape strides(shape.size(), elementSize);
  for (size_t axis = shape.size(); axis-- > 1;) {
    assert(shape[axis] != kDynamic && "a stride is not static");
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

std::string qkit::formatShape(ArrayRef<int64_t> shape) {
  SmallVector<std::string> sizes;
  for (int64_t size : shape)
    sizes.push_back(size == kDynamic ? "?" : std::to_string(size));
  return "[" + llvm::join(sizes, ", ") + "]";
}

std::optional<Shape> qkit::parseShape(StringRef text) {
  Shape shape;
  if (text.empty())
    return shape;
  for (StringRef size : llvm::split(text, 'x'))
    if (size.getAsInteger(10, shape.emplace_back()) || shape.back() < 0)
      return std::nullopt;
  return shape;
}

static constexpr std::array<llvm::StringLiteral, kElementKinds.size()>
    kKindNames = {"float32", "uint8", "int8",    "uint16", "int16",
                  "int32",   "int64", "float16", "float64"};

StringRef qkit::stringifyKind(ElementKind kind) {
  return kKindNames[static_cast<size_t>(kind)];
}

std::optional<ElementKind> qkit::symbolizeKind(StringRef name) {
  const auto *found = llvm::find(kKindNames, name);
  if (found == kKindNames.end())
    return std::nullopt;
  return static_cast<ElementKind>(found - kKindNames.begin());
}

static Memory allocateElements(ElementKind kind, ArrayRef<int64_t> shape) {
  return allocateMemory(countElements(shape) * getElementSize(kind));
}

Tensor::Tensor(ElementKind kind, ArrayRef<int64_t> shape)
    : Tensor(kind, shape, allocateElements(kind, shape)) {
  // As a vector would, so that a process that hosts qkit can live on.
  if (!memory)
    throw std::bad_alloc();
}

Expected<Tensor> Tensor::tryCreate(ElementKind kind, ArrayRef<int64_t> shape) {
  if (Memory memory = allocateElements(kind, shape))
    return Tensor(kind, shape, std::move(memory));
  return makeError("not enough memory for a {0} tensor of shape {1}",
                   stringifyKind(kind), formatShape(shape));
}

/// `allocateMemory` rounds up to huge pages, which would hold a model's weights
/// in up to twice their size.
static Tensor allocateBytes(int64_t size) {
  constexpr int64_t kLeastRoundedBytes = 16 << 20;
  constexpr std::align_val_t kAlignment{kBufferAlignment};
  if (size >= kLeastRoundedBytes)
    return {ElementKind::U8, size};
  return {ElementKind::U8, size,
          Memory(static_cast<std::byte *>(operator new(size, kAlignment)),
                 [](std::byte *block) { operator delete(block, kAlignment); })};
}

Tensor Tensor::copyBytes(StringRef bytes) {
  Tensor tensor = allocateBytes(std::ssize(bytes));
  llvm::copy(bytes.bytes(), tensor.getValues<uint8_t>().begin());
  return tensor;
}

Tensor Tensor::borrow(ElementKind kind, ArrayRef<int64_t> shape,
                      const void *data) {
  auto *bytes = static_cast<std::byte *>(const_cast<void *>(data));
  return {kind, shape, Memory(Memory(), bytes)};
}

Tensor Tensor::slice(int64_t begin, int64_t count) const {
  Shape sliced = shape;
  sliced.front() = count;
  int64_t stride = getDenseStrides(shape, getElementSize(kind)).front();
  return {kind, sliced, Memory(memory, data() + begin * stride)};
}

/// Copies the elements that `sizes` and `strides` select, in row-major order.
template <typename T>
static T *gather(const T *source, ArrayRef<int64_t> sizes,
                 ArrayRef<int64_t> strides, T *target) {
  if (sizes.empty()) {
    *target = *source;
    return target + 1;
  }
  for (int64_t i = 0; i < sizes.front(); ++i, source += strides.front()) {
    if (sizes.size() == 1)
      *target++ = *source;
    else
      target = gather(source, sizes.drop_front(), strides.drop_front(), target);
  }
  return target;
}

Tensor Tensor::transpose(ArrayRef<int64_t> permutation) const {
  auto permute = [&](ArrayRef<int64_t> values) {
    return llvm::map_to_vector<4>(permutation,
                                  [&](int64_t axis) { return values[axis]; });
  };
  Shape sizes = permute(shape);
  Tensor result(kind, sizes);
  // Nothing bounds the other dimensions of an empty tensor.
  if (size() == 0)
    return result;
  Shape strides = permute(getDenseStrides(shape));
  visitKind(kind, [&]<typename T>(T) {
    gather(getValues<T>().data(), sizes, strides, result.getValues<T>().data());
  });
  return result;
}
