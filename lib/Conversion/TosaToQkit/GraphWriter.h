//===- GraphWriter.h - The graph that stands for TOSA ops -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_TOSATOQKIT_GRAPHWRITER_H
#define QKIT_CONVERSION_TOSATOQKIT_GRAPHWRITER_H

#include "qkit/Dialect/Transforms/Rewriting.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/IRMapping.h"

namespace qkit::fromtosa {

/// Creates graph ops, and knows what stands for each tensor of the source.
///
/// TOSA's tensors have no scales. One of 8 bits becomes codes, whose scale and
/// zero point mean nothing until a reader recasts them to those that it needs.
class GraphWriter : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  template <typename Op, typename... Arguments>
  Value emit(Type element, Arguments &&...arguments) {
    return createInferred<Op>(*this, getLoc(), element,
                              std::forward<Arguments>(arguments)...);
  }

  /// Returns what stands for an element type, or null if nothing does.
  Type convertType(Type element);
  Type getCodeType(ElementKind kind, double scale, int64_t zeroPoint);

  Value get(Value source) const { return converted.lookupOrDefault(source); }

  /// Returns the elements of a tensor of the source that follows from
  /// constants.
  std::optional<Tensor> evaluate(Value source);

  /// Gives the stored integers of a converted tensor another type of that size.
  Value retype(Value tensor, Type element);
  Value recast(Value codes, double scale, int64_t zeroPoint) {
    return retype(codes, getCodeType(getElementKind(codes), scale, zeroPoint));
  }

  /// Takes a tensor of the source to `i64`, in which no op of TOSA overflows.
  Value widen(Value source) { return widenConverted(get(source)); }
  /// Takes that to what stands for a tensor like `source`. It keeps the low
  /// bits.
  Value narrow(Value wide, Value source) {
    return narrowTo(wide, convertType(getElementType(source)));
  }

  Value integers(ArrayRef<int64_t> values);
  Value integer(IntegerOperation kind, Value lhs, Value rhs) {
    return emit<IntegerOp>(getElementType(lhs), lhs, rhs, kind);
  }
  Value integer(IntegerOperation kind, Value lhs, int64_t rhs) {
    return integer(kind, lhs, integers(rhs));
  }
  Value clamp(Value wide, int64_t least, int64_t greatest) {
    return integer(IntegerOperation::Min,
                   integer(IntegerOperation::Max, wide, least), greatest);
  }

  Value number(float value) { return createFloats(*this, getLoc(), {}, value); }
  Value math(MathFunction function, Value x) {
    return emit<MathOp>(getF32Type(), x, function);
  }
  Value negate(Value x) { return emit<MulOp>(getF32Type(), x, number(-1)); }
  Value reshape(Value x, ArrayRef<int64_t> shape) {
    return emit<ReshapeOp>(getElementType(x), x, shape);
  }

  mlir::IRMapping converted;

private:
  std::optional<Tensor> evaluateConverted(Value tensor);
  Value widenConverted(Value tensor);
  Value narrowTo(Value wide, Type element);

  llvm::DenseMap<Value, std::optional<Tensor>> known;
};

/// Says why `op` cannot convert, and returns null.
Value refuse(Operation *op, const llvm::Twine &reason);

/// Returns the only element of a constant operand.
template <typename T = int64_t>
std::optional<T> matchScalar(GraphWriter &b, Value source) {
  std::optional<Tensor> values = b.evaluate(source);
  if (!values || values->size() != 1)
    return std::nullopt;
  return values->getAs<T>(0);
}

// Each of these returns what stands for the op's result, or null after an
// error.

/// Takes a convolution, a matmul, a pool or a rescale.
Value convertLayer(GraphWriter &b, Operation *op);
Value convertElementwise(GraphWriter &b, Operation *op);

} // namespace qkit::fromtosa

#endif // QKIT_CONVERSION_TOSATOQKIT_GRAPHWRITER_H
