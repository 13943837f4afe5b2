//===- TensorBuilder.cpp - Tensors from formulas for their elements -------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TensorBuilder.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::structured;

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

Type structured::convertElementType(Type type) {
  if (type.isIndex() || type.isSignlessInteger(1) ||
      isa<Float16Type, Float32Type, Float64Type>(type))
    return type;
  return IntegerType::get(type.getContext(),
                          8 * getElementSize(getElementKind(type)));
}

Elements::Elements(Type type) : type(type) {
  if (isa<quant::QuantizedType>(type))
    params = getQuantParams(type);
}

Scalar Elements::widen(Scalar stored) const {
  if (isFloat())
    return stored;
  if (auto codes = dyn_cast<quant::QuantizedType>(type))
    return stored.toInteger(64, codes.isSigned());

  // A narrow type has only the low bits of its byte.
  unsigned bits = type.getIntOrFloatBitWidth();
  return stored.toInteger(bits).toInteger(64,
                                          type.isSignlessInteger() && bits > 1);
}

Scalar Elements::steps(Scalar stored) const {
  return (isFloat() ? stored : widen(stored) - params.zeroPoint).toFloat();
}

Scalar Elements::store(Scalar steps, Scalar zeroPoint) const {
  if (isFloat())
    return steps;
  // Floats hold every code of 16 bits, and all larger sums saturate.
  Scalar rounded = steps.isNan().select(0, steps.roundEven());
  return narrow(
      (rounded + zeroPoint).clamp(params.min, params.max).toInteger(32));
}

//===----------------------------------------------------------------------===//
// Array
//===----------------------------------------------------------------------===//

Scalar Array::getSize(int64_t axis) const {
  return {*builder, builder->createOrFold<tensor::DimOp>(tensor, axis)};
}

Scalars Array::getSizes() const {
  return llvm::map_to_vector<4>(llvm::seq(getRank()),
                                [&](int64_t axis) { return getSize(axis); });
}

Scalar Array::at(ArrayRef<Scalar> point) const {
  Scalars own(point.take_back(getRank()));
  for (auto [index, size] : llvm::zip_equal(own, getShape(tensor)))
    if (size == 1)
      index = 0;
  return {*builder,
          tensor::ExtractOp::create(*builder, tensor, builder->toIndices(own))};
}

Array Array::with(ArrayRef<Scalar> point, Scalar element) const {
  return {*builder,
          tensor::InsertOp::create(*builder, element.getValue(), tensor,
                                   builder->toIndices(point)),
          type};
}

Array Array::cast(ArrayRef<int64_t> shape) const {
  auto wanted = RankedTensorType::get(shape, getElementType(tensor));
  if (wanted == tensor.getType())
    return *this;
  return {*builder, tensor::CastOp::create(*builder, wanted, tensor), type};
}

Array Array::reshape(ArrayRef<Scalar> sizes) const {
  TensorBuilder &b = *builder;
  auto getGroups = [](size_t rank) {
    return SmallVector<ReassociationIndices>(
        rank > 0, llvm::to_vector<2>(llvm::seq<int64_t>(rank)));
  };
  auto typeOf = [&](ArrayRef<int64_t> shape) {
    return RankedTensorType::get(shape, getElementType(tensor));
  };

  // Upstream cannot lower an expansion to several dynamic sizes.
  SmallVector<OpFoldResult> mixed = b.toMixed(sizes);
  SmallVector<int64_t> shape = decomposeMixedValues(mixed).first;
  if (llvm::count(shape, kDynamic) > 1)
    return {b,
            tensor::ReshapeOp::create(
                b, typeOf(shape), tensor,
                tensor::FromElementsOp::create(b, b.toIndices(sizes))),
            type};

  // It goes by way of a list, since a group of axes may split anywhere.
  Array flat = *this;
  if (getRank() == 0)
    flat.tensor =
        tensor::ExpandShapeOp::create(b, typeOf(1), tensor, getGroups(0));
  else if (getRank() > 1)
    flat.tensor =
        tensor::CollapseShapeOp::create(b, tensor, getGroups(getRank()));
  flat = flat.cast(ShapedType::isStaticShape(shape) ? countElements(shape)
                                                    : kDynamic);
  if (sizes.empty())
    flat.tensor = tensor::CollapseShapeOp::create(b, flat.tensor, getGroups(0));
  else if (sizes.size() > 1)
    flat.tensor = tensor::ExpandShapeOp::create(b, typeOf(shape), flat.tensor,
                                                getGroups(sizes.size()), mixed);
  return flat;
}

Array Array::transpose(ArrayRef<int64_t> permutation) const {
  if (llvm::is_sorted(permutation))
    return *this;
  TensorBuilder &b = *builder;
  Value empty = tensor::EmptyOp::create(
      b, applyPermutation(b.toMixed(getSizes()), permutation),
      getElementType(tensor));
  return {
      b,
      linalg::TransposeOp::create(b, tensor, empty, permutation)->getResult(0),
      type};
}

Array Array::pad(ArrayRef<Scalar> before, ArrayRef<Scalar> after,
                 Scalar element) const {
  TensorBuilder &b = *builder;
  SmallVector<OpFoldResult> low = b.toMixed(before), high = b.toMixed(after);
  if (llvm::all_of(llvm::concat<OpFoldResult>(low, high), isZeroInteger))
    return *this;
  Value filler = element.as(b, getElementType(tensor)).getValue();
  return {b, tensor::PadOp::create(b, Type(), tensor, low, high, filler), type};
}

//===----------------------------------------------------------------------===//
// TensorBuilder
//===----------------------------------------------------------------------===//

static SmallVector<Value> unwrap(ArrayRef<Scalar> scalars) {
  return llvm::map_to_vector(scalars, std::mem_fn(&Scalar::getValue));
}

Scalars TensorBuilder::wrap(ValueRange values) {
  return llvm::map_to_vector<4>(
      values, [&](Value value) { return Scalar(*this, value); });
}

SmallVector<Value> TensorBuilder::toIndices(ArrayRef<Scalar> point) {
  return llvm::map_to_vector(
      point, [&](Scalar own) { return index(own).toIndex().getValue(); });
}

SmallVector<OpFoldResult> TensorBuilder::toMixed(ArrayRef<Scalar> sizes) {
  return getAsOpFoldResult(toIndices(sizes));
}

Array TensorBuilder::constant(ElementsAttr values) {
  return {*this, arith::ConstantOp::create(*this, cast<TypedAttr>(values))};
}

Array TensorBuilder::fill(ArrayRef<Scalar> sizes, Scalar element) {
  Value empty =
      tensor::EmptyOp::create(*this, toMixed(sizes), element.getType());
  return {
      *this,
      linalg::FillOp::create(*this, element.getValue(), empty).getResult(0)};
}

Array TensorBuilder::concat(ArrayRef<Array> parts, int64_t axis) {
  return {*this, tensor::ConcatOp::create(
                     *this, axis,
                     llvm::map_to_vector(parts, std::mem_fn(&Array::tensor)))};
}

Array TensorBuilder::fromElements(ArrayRef<Scalar> elements) {
  return {*this, tensor::FromElementsOp::create(*this, unwrap(elements))};
}

Array TensorBuilder::map(ArrayRef<Scalar> sizes, ArrayRef<Array> inputs,
                         Formula formula) {
  // The element type is not known until the body is there.
  Value empty = tensor::EmptyOp::create(*this, toMixed(sizes), getF32Type());
  ArrayRef<int64_t> shape = getShape(empty);
  SmallVector<AffineMap> maps;
  for (const Array &input : inputs) {
    SmallVector<AffineExpr> indices;
    size_t axis = shape.size() - input.getRank();
    for (int64_t size : getShape(input.tensor)) {
      indices.push_back(size == 1 && shape[axis] != 1 ? getAffineConstantExpr(0)
                                                      : getAffineDimExpr(axis));
      ++axis;
    }
    maps.push_back(AffineMap::get(shape.size(), 0, indices, getContext()));
  }
  maps.push_back(getMultiDimIdentityMap(shape.size()));
  auto op = linalg::GenericOp::create(
      *this, empty.getType(),
      llvm::map_to_vector(inputs, std::mem_fn(&Array::tensor)), empty, maps,
      SmallVector(shape.size(), utils::IteratorType::parallel),
      [](OpBuilder &, Location, ValueRange) {});

  InsertionGuard guard(*this);
  Block *body = op.getBody();
  setInsertionPointToStart(body);
  Scalar element = formula(wrap(body->getArguments().drop_back()));
  linalg::YieldOp::create(*this, element.getValue());
  body->getArguments().back().setType(element.getType());
  empty.setType(withElementType(empty, element.getType()));
  op.getResult(0).setType(empty.getType());
  return {*this, op.getResult(0)};
}

Array TensorBuilder::generate(ArrayRef<Scalar> sizes, Formula formula) {
  return map(sizes, {}, [&](ArrayRef<Scalar>) {
    Scalars point;
    for (size_t axis : llvm::seq(sizes.size()))
      point.emplace_back(*this, linalg::IndexOp::create(*this, axis));
    return formula(point);
  });
}

static Scalar evaluate(TensorBuilder &b, AffineExpr expression,
                       ArrayRef<Scalar> point) {
  if (auto axis = dyn_cast<AffineDimExpr>(expression))
    return point[axis.getPosition()];
  if (auto number = dyn_cast<AffineConstantExpr>(expression))
    return b.index(number.getValue());
  auto both = cast<AffineBinaryOpExpr>(expression);
  Scalar lhs = evaluate(b, both.getLHS(), point),
         rhs = evaluate(b, both.getRHS(), point);
  return both.getKind() == AffineExprKind::Add ? lhs + rhs : lhs * rhs;
}

Array TensorBuilder::contract(const Array &initial, ArrayRef<Scalar> summed,
                              ArrayRef<Access> inputs, bool isOrdered,
                              Formula step) {
  size_t rank = initial.getRank(), loops = rank + summed.size();
  if (isOrdered) {
    std::function<Scalar(Scalars, Scalar)> visit = [&](Scalars point,
                                                       Scalar sum) {
      if (point.size() < loops)
        return fold(summed[point.size() - rank], sum,
                    [&](Scalar i, Scalar sofar) {
                      Scalars deeper = point;
                      deeper.push_back(i);
                      return visit(deeper, sofar);
                    });
      Scalars elements;
      for (const auto &[array, indices] : inputs)
        elements.push_back(
            array.at(llvm::map_to_vector(indices, [&](AffineExpr own) {
              return evaluate(*this, own, point);
            })));
      elements.push_back(sum);
      return step(elements);
    };
    return generate(initial.getSizes(), [&](ArrayRef<Scalar> point) {
      return visit(Scalars(point), initial.at(point));
    });
  }

  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const auto &[array, indices] : inputs) {
    tensors.push_back(array.tensor);
    maps.push_back(AffineMap::get(loops, 0, indices, getContext()));
  }
  maps.push_back(getMultiDimIdentityMap(loops).getSliceMap(0, rank));
  SmallVector kinds(rank, utils::IteratorType::parallel);
  kinds.resize(loops, utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(
      *this, initial.tensor.getType(), tensors, initial.tensor, maps, kinds,
      [&](OpBuilder &, Location, ValueRange elements) {
        linalg::YieldOp::create(*this, step(wrap(elements)).getValue());
      });
  return {*this, op.getResult(0)};
}

Scalars
TensorBuilder::loop(Scalar begin, Scalar end, Scalar step,
                    ArrayRef<Scalar> initial,
                    function_ref<Scalars(Scalar, ArrayRef<Scalar>)> body) {
  SmallVector<Value> bounds = toIndices({begin, end, step});
  auto op = scf::ForOp::create(
      *this, bounds[0], bounds[1], bounds[2], unwrap(initial),
      [&](OpBuilder &, Location, Value i, ValueRange sofar) {
        scf::YieldOp::create(*this, unwrap(body({*this, i}, wrap(sofar))));
      });
  return wrap(op.getResults());
}

Scalar TensorBuilder::fold(Scalar end, Scalar initial,
                           function_ref<Scalar(Scalar, Scalar)> body) {
  return loop(0, end, 1, initial,
              [&](Scalar i, ArrayRef<Scalar> sofar) {
                return Scalars{body(i, sofar.front())};
              })
      .front();
}

Array TensorBuilder::update(
    ArrayRef<Scalar> sizes, const Array &initial,
    function_ref<Array(ArrayRef<Scalar>, const Array &)> body) {
  Scalars point;
  std::function<Scalar(Scalar)> visit = [&](Scalar tensor) -> Scalar {
    if (point.size() == sizes.size())
      return {*this,
              body(point, {*this, tensor.getValue(), initial.type}).tensor};
    return fold(sizes[point.size()], tensor, [&](Scalar i, Scalar sofar) {
      point.push_back(i);
      return visit(sofar);
    });
  };
  return {*this, visit({*this, initial.tensor}).getValue(), initial.type};
}

Scalar TensorBuilder::choose(Scalar condition, function_ref<Scalar()> then,
                             Scalar otherwise) {
  Type type;
  auto op = scf::IfOp::create(
      *this, condition.getValue(),
      [&](OpBuilder &, Location) {
        Scalar own = then();
        type = own.getType();
        scf::YieldOp::create(*this, own.getValue());
      },
      [&](OpBuilder &, Location) {
        scf::YieldOp::create(*this, otherwise.as(*this, type).getValue());
      });
  return {*this, op.getResult(0)};
}

void TensorBuilder::require(Scalar condition, StringRef message) {
  if (!matchPattern(condition.getValue(), m_One()))
    cf::AssertOp::create(*this, condition.getValue(), message);
}

void TensorBuilder::require(ArrayRef<Scalar> sizes, Formula condition,
                            StringRef message) {
  Array holds = generate(sizes, condition),
        all = fill({}, Scalar(1).as(*this, getI1Type()));
  SmallVector<AffineExpr> indices(
      getMultiDimIdentityMap(sizes.size()).getResults());
  all = contract(all, sizes, {{holds, indices}}, /*isOrdered=*/false,
                 [](ArrayRef<Scalar> x) { return x[0] & x[1]; });
  require(all.at({}), message);
}
