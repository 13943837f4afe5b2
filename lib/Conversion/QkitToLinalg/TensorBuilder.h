//===- TensorBuilder.h - Tensors from formulas for their elements ---------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOLINALG_TENSORBUILDER_H
#define QKIT_CONVERSION_QKITTOLINALG_TENSORBUILDER_H

#include "Scalar.h"

#include "qkit/Dialect/IR/QkitTypes.h"

namespace qkit::structured {

/// Returns the signless type that holds elements of a type of the dialect.
Type convertElementType(Type type);

/// An element type of the dialect, with the shorthands of its description.
struct Elements {
  explicit Elements(Type type);

  bool isFloat() const {
    return llvm::isa<mlir::FloatType>(convertElementType(type));
  }

  /// Returns a stored float as it is, and an integer or a code as an `i64`.
  Scalar widen(Scalar stored) const;
  Scalar narrow(Scalar wide) const { return wide.to(convertElementType(type)); }

  Scalar steps(Scalar stored) const;
  float ratio(float scale) const { return scale / params.scale; }
  Scalar store(Scalar steps) const { return store(steps, params.zeroPoint); }
  Scalar store(Scalar steps, Scalar zeroPoint) const;

  Type type;

  /// Those of the first channel. Floats have scale 1 and zero point 0.
  QuantParams params = {1, 0, 0, 0};
};

class TensorBuilder;

/// A tensor of the emitted code.
struct Array : Elements {
  Array(TensorBuilder &builder, Value tensor)
      : Array(builder, tensor, getElementType(tensor)) {}
  Array(TensorBuilder &builder, Value tensor, Type meaning)
      : Elements(meaning), builder(&builder), tensor(tensor) {}

  int64_t getRank() const { return std::ssize(getShape(tensor)); }
  Scalar getSize(int64_t axis) const;
  Scalars getSizes() const;

  /// Returns the element at the last indices of `point`. An axis of static size
  /// 1 is broadcast.
  Scalar at(ArrayRef<Scalar> point) const;
  Array with(ArrayRef<Scalar> point, Scalar element) const;

  Array reshape(ArrayRef<Scalar> sizes) const;
  Array transpose(ArrayRef<int64_t> permutation) const;
  Array pad(ArrayRef<Scalar> before, ArrayRef<Scalar> after,
            Scalar element) const;
  Array cast(ArrayRef<int64_t> shape) const;

  TensorBuilder *builder;
  Value tensor;
};

/// Returns `point` with another index on one axis.
inline Scalars replace(ArrayRef<Scalar> point, uint64_t axis, Scalar index) {
  Scalars other(point);
  other[axis] = index;
  return other;
}

/// Emits `linalg`, `tensor` and `scf` ops. A result has the element type that
/// its formula gives.
///
/// A sum of integers is a reduction of `linalg`, which a back end may reorder.
/// The order of a sum of floats is part of its value, so that is an `scf.for`.
class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Formula = function_ref<Scalar(ArrayRef<Scalar>)>;

  Scalar index(Scalar number) { return number.as(*this, getIndexType()); }
  Scalar f32(Scalar number) { return number.as(*this, getF32Type()); }
  Scalar f64(Scalar number) { return number.as(*this, getF64Type()); }
  Scalar i32(Scalar number) { return number.as(*this, getI32Type()); }
  Scalar i64(Scalar number) { return number.as(*this, getI64Type()); }

  Array constant(mlir::ElementsAttr values);
  template <typename T>
  Array list(ArrayRef<T> values, Type element) {
    return constant(mlir::DenseElementsAttr::get(
        RankedTensorType::get(std::ssize(values), element), values));
  }
  Array fill(ArrayRef<Scalar> sizes, Scalar element);
  Array concat(ArrayRef<Array> parts, int64_t axis);
  Array fromElements(ArrayRef<Scalar> elements);

  /// `formula` takes a point of the result.
  Array generate(ArrayRef<Scalar> sizes, Formula formula);

  /// `formula` takes the elements of `inputs`, which broadcast.
  Array map(ArrayRef<Scalar> sizes, ArrayRef<Array> inputs, Formula formula);

  /// An input of a contraction. Its indices count the axes of the result, and
  /// then those that are summed.
  struct Access {
    Array array;
    SmallVector<mlir::AffineExpr> indices;
  };

  /// `step` takes the elements of `inputs` and then the sum so far, which
  /// starts as the element of `initial`. Unless `isOrdered`, it may see them in
  /// any order.
  Array contract(const Array &initial, ArrayRef<Scalar> summed,
                 ArrayRef<Access> inputs, bool isOrdered, Formula step);

  /// Carries `initial`, which may hold tensors, through a loop.
  Scalars loop(Scalar begin, Scalar end, Scalar step, ArrayRef<Scalar> initial,
               function_ref<Scalars(Scalar, ArrayRef<Scalar>)> body);
  Scalar fold(Scalar end, Scalar initial,
              function_ref<Scalar(Scalar, Scalar)> body);

  /// Carries a tensor through all points of `sizes`, in order.
  Array update(ArrayRef<Scalar> sizes, const Array &initial,
               function_ref<Array(ArrayRef<Scalar>, const Array &)> body);

  /// Emits a branch, for a `then` that must not run otherwise.
  Scalar choose(Scalar condition, function_ref<Scalar()> then,
                Scalar otherwise);

  /// Makes the run fail unless `condition` holds at all points of `sizes`.
  void require(ArrayRef<Scalar> sizes, Formula condition, StringRef message);
  void require(Scalar condition, StringRef message);

private:
  friend struct Array;

  Scalars wrap(ValueRange values);
  SmallVector<Value> toIndices(ArrayRef<Scalar> point);
  SmallVector<mlir::OpFoldResult> toMixed(ArrayRef<Scalar> sizes);
};

} // namespace qkit::structured

#endif // QKIT_CONVERSION_QKITTOLINALG_TENSORBUILDER_H
