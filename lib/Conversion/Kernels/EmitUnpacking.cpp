//===- EmitUnpacking.cpp - Turning fused rows into floats -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Emitters.h"
#include "Epilogue.h"
#include "RowReader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

TaskCounter codegen::emitUnpacking(KernelContext &context,
                                   RowwiseDequantizeOp op) {
  CodeBuilder &b = context.b;
  RowReader reader(context, op);
  Epilogue epilogue(context);
  Sizes shape = context.getLoopShape(op);
  TaskCounter countTasks = context.splitWork(shape, /*cost=*/2);
  context.forEachVector(
      countTasks, shape, RowReader::kLanes, [&](const Lanes &lanes) {
        Value row = reader.locate(lanes.start[0]);
        auto [scale, bias] = reader.loadScaleAndBias(row);
        Value codes = reader.load(
            b.offset(row, reader.getOffset(lanes.start[1])), lanes.count);
        Value values = b.emit<math::FmaOp>(codes, scale, bias);
        epilogue.emit(lanes,
                      b.convertFloats(b.takeLanes(values, 0, lanes.count),
                                      getElementKind(op)));
      });
  return countTasks;
}
