//===- EmitSizes.cpp - Sizes as data --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Elements.h"
#include "Emitters.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

TaskCounter codegen::emitIota(KernelContext &context, IotaOp op) {
  CodeBuilder &b = context.b;
  Sizes shape = context.getLoopShape(op);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  Epilogue epilogue(context);
  View position = View::ofCoordinate(0, 1);
  forEachElement(
      context, countTasks, shape, epilogue, &position, [&](const Lanes &at) {
        Value lanes = arith::ConstantOp::create(
            b, b.getI64VectorAttr(llvm::to_vector(llvm::seq(at.count))));
        return b.emit<arith::AddIOp>(
            lanes, b.splat(position.getOffset(b, at.start).value, at.count));
      });
  return countTasks;
}

TaskCounter codegen::emitFromSizes(KernelContext &context, FromSizesOp op) {
  CodeBuilder &b = context.b;
  Epilogue epilogue(context);
  Values values;
  for (Index size : b.indices(context.sizes.getSizeOperands(op)))
    values.push_back(size.value);
  int64_t count = std::ssize(values);
  context.forEachInShare(
      KernelContext::countOneTask, b.index(1), [&](const Indices &) {
        epilogue.emit(
            Lanes::alongLastAxis(b.index(0), count),
            b.emit<vector::FromElementsOp>(
                CodeBuilder::getVectorType(count, b.getI64Type()), values));
      });
  return KernelContext::countOneTask;
}
