//===- RowReader.cpp - Reading a table's rows as floats -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "RowReader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

RowReader::RowReader(KernelContext &context, TableOp op)
    : b(context.b), table(context.getView(op.getTable())),
      format(getRowFormat(op)),
      stride(context.target.isGpu() ? b.index(getRowBytes()).value
                                    : context.addParameter(getRowBytes())) {}

std::pair<Value, Value> RowReader::loadScaleAndBias(Value row) const {
  ElementKind kind = format->getScaleKind();
  Value pair = b.offset(row, format->getCodeBytes());
  // A broadcast from memory is only a load, but halves must be converted first.
  if (kind == ElementKind::F32) {
    Value scale = b.splat(b.load(pair, b.getF32Type()), kLanes);
    return {scale, b.splat(b.load(b.offset(pair, 4), b.getF32Type()), kLanes)};
  }
  Value both = b.convertFloats(
      b.load(pair, CodeBuilder::getVectorType(2, b.getScalarType(kind))),
      ElementKind::F32);
  Value scale = b.emit<vector::ShuffleOp>(both, both, Shape(kLanes, 0));
  return {scale, b.emit<vector::ShuffleOp>(both, both, Shape(kLanes, 1))};
}

Value RowReader::load(Value first, int64_t count) const {
  Type element = b.getScalarType(table.kind);
  if (!format) {
    Value values = b.load(first, CodeBuilder::getVectorType(count, element));
    return b.convertFloats(b.padLanes(values, kLanes, values),
                           ElementKind::F32);
  }

  VectorType integers = CodeBuilder::getVectorType(kLanes, b.getI32Type());
  Value codes;
  if (format->bits == 8) {
    codes = b.emit<arith::ExtUIOp>(integers,
                                   b.load(first, integers.clone(element)));
  } else {
    SmallVector<int32_t> shifts;
    for (int64_t lane = 0; lane < kLanes; ++lane)
      shifts.push_back(lane * format->bits);
    codes = b.splat(b.load(first, b.getI32Type()), kLanes);
    codes = b.emit<arith::ShRUIOp>(
        codes, arith::ConstantOp::create(b, b.getI32VectorAttr(shifts)));
    codes = b.emit<arith::AndIOp>(
        codes, b.constant(integers, format->getLargestCode()));
  }
  return b.emit<arith::SIToFPOp>(integers.clone(b.getF32Type()), codes);
}
