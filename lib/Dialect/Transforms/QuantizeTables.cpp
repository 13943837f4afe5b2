//===- QuantizeTables.cpp - Pack constant tables --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Selection.h"

#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Reference/Interpreter.h"
#include "qkit/Runtime/Cores.h"
#include "qkit/Support/Interruption.h"

namespace qkit {
#define GEN_PASS_DEF_QUANTIZETABLESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
struct QuantizeTables : qkit::impl::QuantizeTablesPassBase<QuantizeTables> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(verifyModel(getOperation())) || failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(FuncOp function);
  FailureOr<Value> pack(ConstantOp table, RowFormat format, Location loc);
};
} // namespace

/// Fails if it is interrupted, which it can be between pieces.
static LogicalResult searchInPieces(const Tensor &floats, const Tensor &packed,
                                    RowFormat format) {
  constexpr int64_t kRowsForEachCore = 1024;
  unsigned cores = countAvailableCores();
  ThreadPool pool(cores);
  int64_t rows = floats.getShape().front(), piece = kRowsForEachCore * cores;
  for (int64_t first = 0; first < rows && !isInterrupted(); first += piece) {
    int64_t count = std::min(piece, rows - first);
    searchRanges(floats.slice(first, count), packed.slice(first, count), format,
                 pool);
  }
  return failure(isInterrupted());
}

/// Returns what stands for `table` once it is packed.
FailureOr<Value> QuantizeTables::pack(ConstantOp table, RowFormat format,
                                      Location loc) {
  OpBuilder builder(table);
  Type byte = getStorageType(&getContext(), ElementKind::U8);
  Tensor floats = table.getTensor();
  OpBuilder detached(&getContext());
  OwningOpRef<RowwiseQuantizeOp> packing = RowwiseQuantizeOp::create(
      detached, loc,
      RankedTensorType::get({floats.getShape().front(), format.getRowBytes()},
                            byte),
      table, format.bits);
  auto results = evaluate(*packing, floats);
  if (failed(results))
    return failure();
  const Tensor &rows = results->front();
  if (search && failed(searchInPieces(floats, rows, format)))
    return emitError(loc, "interrupted");
  return RowwiseDequantizeOp::create(
             builder, loc, table.getType(),
             ConstantOp::create(builder, loc, rows, byte), format.bits,
             builder.getI64IntegerAttr(format.width))
      .getResult();
}

LogicalResult QuantizeTables::run(FuncOp function) {
  if (llvm::Error error = checkRowBits(bits, search))
    return emitError(UnknownLoc::get(&getContext()),
                     llvm::toString(std::move(error)));
  FailureOr<OpSet> leftOut = findLeftOut(function, include, exclude);
  if (failed(leftOut))
    return failure();

  DenseMap<Value, Value> packed;
  for (BagOp op : function.getOps<BagOp>()) {
    auto table = op.getTable().getDefiningOp<ConstantOp>();
    if (!table || leftOut->contains(op))
      continue;
    if (IntegerAttr given = op.getBitsAttr()) {
      if (given.getInt() > bits)
        return emitError(op.getLoc(), "its table has ")
               << given.getInt()
               << " bits already; quantize the float model to get "
               << bits.getValue();
      continue;
    }
    RowFormat format = {bits, getShape(table).back()};
    if (format.getRowBytes() >=
        format.width * getElementSize(getElementKind(table))) {
      op->setAttr(kReasonAttr,
                  StringAttr::get(&getContext(),
                                  "its rows are too narrow to get smaller"));
      continue;
    }
    if (!packed.contains(table)) {
      FailureOr<Value> rounded = pack(table, format, op.getLoc());
      if (failed(rounded))
        return failure();
      packed[table] = *rounded;
    }
    op.getTableMutable().set(packed[table]);
  }
  eraseUnusedConstants(function);
  return success();
}
