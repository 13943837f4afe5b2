//===- Tensor.h - Tensors in host memory ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_NUMERICS_TENSOR_H
#define QKIT_NUMERICS_TENSOR_H

#include "qkit/Runtime/Memory.h"
#include "qkit/Support/LLVM.h"

#include <array>
#include <limits>
#include <optional>

namespace qkit {

using Shape = SmallVector<int64_t, 4>;

/// A dimension that is not known yet. It equals MLIR's `ShapedType::kDynamic`.
inline constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();

/// Returns the product of a static shape's dimensions. The result saturates.
int64_t countElements(ArrayRef<int64_t> shape);
/// The same for any shape, with `dynamicSize` for each unknown dimension.
int64_t countElements(ArrayRef<int64_t> shape, int64_t dynamicSize);

/// Returns the row-major strides of `shape`, whose first dimension is not read.
Shape getDenseStrides(ArrayRef<int64_t> shape, int64_t elementSize = 1);

/// Returns text such as `[?, 3, 224, 224]`.
std::string formatShape(ArrayRef<int64_t> shape);

/// Reads text such as `8x3x224x224`. Empty text is the shape of a scalar.
std::optional<Shape> parseShape(StringRef text);

using Half = _Float16;

enum class ElementKind { F32, U8, I8, U16, I16, I32, I64, F16, F64 };
inline constexpr std::array kElementKinds = {
    ElementKind::F32, ElementKind::U8,  ElementKind::I8,
    ElementKind::U16, ElementKind::I16, ElementKind::I32,
    ElementKind::I64, ElementKind::F16, ElementKind::F64};

inline bool isFloating(ElementKind kind) {
  return kind == ElementKind::F32 || kind == ElementKind::F16 ||
         kind == ElementKind::F64;
}

/// Calls `callback` with a zero of the C++ type of `kind`.
template <typename Callback>
decltype(auto) visitKind(ElementKind kind, Callback &&callback) {
  switch (kind) {
  case ElementKind::F32:
    return callback(float{});
  case ElementKind::U8:
    return callback(uint8_t{});
  case ElementKind::I8:
    return callback(int8_t{});
  case ElementKind::U16:
    return callback(uint16_t{});
  case ElementKind::I16:
    return callback(int16_t{});
  case ElementKind::I32:
    return callback(int32_t{});
  case ElementKind::I64:
    return callback(int64_t{});
  case ElementKind::F16:
    return callback(Half{});
  case ElementKind::F64:
    return callback(double{});
  }
  llvm_unreachable("unknown element kind");
}

inline int64_t getElementSize(ElementKind kind) {
  return visitKind(kind, [](auto zero) -> int64_t { return sizeof(zero); });
}

inline int countBits(ElementKind kind) {
  return static_cast<int>(getElementSize(kind) * CHAR_BIT);
}

/// Converts to and from NumPy's names, such as `float32`.
StringRef stringifyKind(ElementKind kind);
std::optional<ElementKind> symbolizeKind(StringRef name);

/// A dense, row-major array. Copies share their elements.
class Tensor {
public:
  /// Allocates uninitialized elements. For sizes that a user's model or input
  /// can blow up, use `tryCreate`.
  Tensor(ElementKind kind, ArrayRef<int64_t> shape);
  static Expected<Tensor> tryCreate(ElementKind kind, ArrayRef<int64_t> shape);

  /// Takes a share in `memory`, which holds the elements.
  Tensor(ElementKind kind, ArrayRef<int64_t> shape, Memory memory)
      : kind(kind), shape(shape), memory(std::move(memory)) {}
  /// Returns a vector of u8 with a copy of `bytes`.
  static Tensor copyBytes(StringRef bytes);

  /// Refers to aligned elements that the caller keeps alive and unchanged.
  static Tensor borrow(ElementKind kind, ArrayRef<int64_t> shape,
                       const void *data);

  ElementKind getKind() const { return kind; }
  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t size() const { return countElements(shape); }
  std::byte *data() const { return memory.get(); }
  const Memory &getMemory() const { return memory; }

  StringRef getBytes() const {
    return {reinterpret_cast<const char *>(data()),
            static_cast<size_t>(size() * getElementSize(kind))};
  }

  template <typename T>
  MutableArrayRef<T> getValues() const {
    assert(sizeof(T) == getElementSize(kind) && "wrong element type");
    return {reinterpret_cast<T *>(data()), static_cast<size_t>(size())};
  }

  /// Returns the element at a row-major position, converted to `T`.
  template <typename T>
  T getAs(int64_t position) const {
    return visitKind(kind, [&]<typename Stored>(Stored) {
      return static_cast<T>(reinterpret_cast<const Stored *>(data())[position]);
    });
  }

  /// Returns the same elements under another shape.
  Tensor reshape(ArrayRef<int64_t> newShape) const {
    return {kind, newShape, memory};
  }

  /// Returns indices `[begin, begin + count)` of the first axis, not copied.
  Tensor slice(int64_t begin, int64_t count) const;

  /// Returns a copy whose axis `i` is axis `permutation[i]` of this tensor.
  Tensor transpose(ArrayRef<int64_t> permutation) const;

private:
  ElementKind kind;
  Shape shape;
  Memory memory;
};

} // namespace qkit

#endif // QKIT_NUMERICS_TENSOR_H
