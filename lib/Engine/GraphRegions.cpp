//===- GraphRegions.cpp - The branches and loops of a new model -----------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/GraphBuilder.h"

#include "qkit/Dialect/Transforms/RaiseLoops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace qkit;

/// Takes a tensor of one `i64` to an `index`, or one of a boolean to an `i1`.
static Value extractScalar(ImplicitLocOpBuilder &builder, Value scalar) {
  bool isFlag = isBoolean(scalar);
  if (isFlag)
    scalar = CastOp::create(
        builder, withElementType(scalar, builder.getI64Type()), scalar);
  Value number = tensor::ExtractOp::create(builder, scalar, ValueRange());
  if (isFlag)
    return arith::TruncIOp::create(builder, builder.getI1Type(), number);
  return arith::IndexCastOp::create(builder, builder.getIndexType(), number);
}

Block *GraphBuilder::beginBody(ValueRange carried) {
  builder.getContext()
      ->loadDialect<arith::ArithDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
  outerBlocks.push_back(builder.getBlock());
  Block *body = &bodies.emplaceBlock();
  for (Value value : carried)
    dependences[body->addArgument(value.getType(), builder.getLoc())] =
        Dependence::Elements;
  builder.setInsertionPointToEnd(body);
  return body;
}

/// An op that can fail then does so even if the body would not have run. That
/// is harmless only because no loop stays in the model.
void GraphBuilder::endBody() {
  Block *body = builder.getBlock(), *outer = outerBlocks.pop_back_val();
  for (Operation &op : llvm::make_early_inc_range(*body))
    if (isa<QkitDialect>(op.getDialect()) &&
        llvm::none_of(op.getOperands(),
                      [&](Value x) { return x.getParentBlock() == body; }))
      op.moveBefore(outer, outer->end());
  builder.setInsertionPointToEnd(outer);
}

Expected<Value> GraphBuilder::addComputedSlice(Value input, int64_t axis,
                                               Value start, Value end) {
  Values bounds = {extractScalar(builder, start), extractScalar(builder, end)};
  auto op = SliceOp::create(builder, input.getType(), input, bounds, axis,
                            kDynamic, kDynamic);
  dependences[op] = Dependence::Elements;
  if (failed(analysis.inferResultType(op)) || failed(verify(op)))
    return ir.takeError();
  return op;
}

/// Ends a body with its results, and moves it into an op's region.
static void attach(ImplicitLocOpBuilder &builder, Region &region, Block *body,
                   ValueRange results) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(body);
  scf::YieldOp::create(builder, results);
  body->moveBefore(&region, region.end());
}

std::optional<GraphBuilder::Values>
GraphBuilder::addIf(Value condition, const Body &then, const Body &otherwise) {
  TypeRange types = ValueRange(then.results).getTypes();
  if (!llvm::equal(types, ValueRange(otherwise.results).getTypes()))
    return std::nullopt;
  auto op = scf::IfOp::create(builder, types, extractScalar(builder, condition),
                              /*addThenBlock=*/false, /*addElseBlock=*/false);
  attach(builder, op.getThenRegion(), then.block, then.results);
  attach(builder, op.getElseRegion(), otherwise.block, otherwise.results);
  for (Value result : op.getResults())
    dependences[result] = Dependence::Elements;
  return Values(op.getResults());
}

/// Has a loop carry one more tensor, which starts empty and grows by `part`.
static void carryParts(ImplicitLocOpBuilder &builder, Value part,
                       GraphBuilder::Values &initial,
                       GraphBuilder::Body &body) {
  Shape shape(getShape(part));
  shape.front() = kDynamic;
  Type type = RankedTensorType::get(shape, getElementType(part));
  llvm::replace(shape, kDynamic, int64_t{0});
  Value empty = ConstantOp::create(builder, Tensor(getElementKind(part), shape),
                                   getElementType(part));
  initial.push_back(tensor::CastOp::create(builder, type, empty));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(body.block);
  Value sofar = body.block->addArgument(type, builder.getLoc());
  body.results.push_back(
      ConcatOp::create(builder, type, ValueRange{sofar, part}, 0));
}

std::optional<GraphBuilder::Values>
GraphBuilder::addLoop(Values initial, Body body, ValueRange appended) {
  if (!llvm::equal(ValueRange(initial).getTypes(),
                   ValueRange(body.results).getTypes()) ||
      llvm::any_of(appended, [](Value part) { return getShape(part).empty(); }))
    return std::nullopt;
  for (Value part : appended)
    carryParts(builder, part, initial, body);

  TypeRange types = ValueRange(initial).getTypes();
  auto loop = scf::WhileOp::create(builder, types.drop_front(), initial);
  Block *test = builder.createBlock(
      &loop.getBefore(), {}, types,
      SmallVector<Location>(types.size(), builder.getLoc()));
  scf::ConditionOp::create(builder,
                           extractScalar(builder, test->getArgument(0)),
                           test->getArguments().drop_front());
  attach(builder, loop.getAfter(), body.block, body.results);
  builder.setInsertionPointToEnd(loop->getBlock());

  FailureOr<Values> results = raiseBagLoop(builder, loop, analysis);
  if (failed(results))
    return std::nullopt;
  for (Value result : *results)
    dependences.try_emplace(result, Dependence::Elements);
  // It is kept, since its values are keys of the builder's maps.
  Block &unused = bodies.emplaceBlock();
  loop->moveBefore(&unused, unused.end());
  loop->dropAllReferences();
  for (Value empty : ArrayRef(initial).take_back(appended.size()))
    empty.getDefiningOp()->erase();
  return results;
}
