//===- GpuKernel.cpp - A kernel whose tasks are threads -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

GpuKernel::GpuKernel(GpuFunction &function, const Phase &phase,
                     const Frame &frame)
    : KernelContext(phase, frame, function.getGridThread()), function(function),
      step(phase.step) {
  for (Value segment : {frame.parameters, frame.weights})
    if (segment)
      function.markConstant(segment);
  for (auto [tensor, pointer] :
       llvm::zip_equal(getFrameTensors(kernel), frame.tensors))
    if (lookThroughReshapes(tensor).getDefiningOp<ConstantOp>())
      function.markConstant(pointer);
}

Value GpuKernel::addScalar(const void *value, Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  int64_t bits = 0;
  std::memcpy(&bits, value, width / CHAR_BIT);
  Value argument = function.addScalar(bits);
  if (!argument)
    return KernelContext::addScalar(value, type);
  return width == 64
             ? argument
             : b.emit<arith::BitcastOp>(type, b.index(argument).narrow().value);
}

Value GpuKernel::getThreadMemory(int64_t bytes) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&function.op.front());
  return LLVM::AllocaOp::create(b, b.getPointerType(), b.getI8Type(),
                                b.index(bytes).value, cuda::kAlignment);
}

TaskCounter GpuKernel::splitWork(ArrayRef<Size> shape, int64_t) const {
  return [this, shape = Sizes(shape)](const Frame &frame) {
    // Short rows give short vectors, and an idle thread costs little.
    constexpr int64_t kElementsPerThread = 4, kMostThreads = 1 << 22;
    Size threads =
        mostVectors.value_or(multiply(shape).ceilDiv(kElementsPerThread));
    return frame.batch.builder->index(threads).min(kMostThreads);
  };
}

TaskCounter GpuKernel::giveEachAThread(ArrayRef<Size> grid) {
  return [grid = Sizes(grid)](const Frame &frame) {
    constexpr int64_t kMostThreads = 1 << 28;
    return frame.batch.builder->index(multiply(grid)).min(kMostThreads);
  };
}

/// Returns what an extent cannot exceed, if `batch` cannot exceed `chunk`.
static double boundExtent(Value extent, Value batch, int64_t chunk) {
  if (extent == batch)
    return static_cast<double>(chunk);
  if (std::optional<int64_t> constant = getConstantIntValue(extent))
    return std::max(std::abs(static_cast<double>(*constant)), 1.0);
  Operation *op = extent.getDefiningOp();
  auto bound = [&](unsigned operand) {
    return boundExtent(op->getOperand(operand), batch, chunk);
  };
  if (isa_and_present<arith::MulIOp>(op))
    return bound(0) * bound(1);
  if (isa_and_present<arith::AddIOp>(op))
    return bound(0) + bound(1);
  return isa_and_present<arith::DivUIOp>(op) ? bound(0) : INFINITY;
}

void GpuKernel::forEachInShare(const TaskCounter &, ArrayRef<Index> grid,
                               function_ref<void(Indices)> body) {
  mostVectors.reset();
  forEachPoint(grid, body);
}

void GpuKernel::forEachPoint(ArrayRef<Index> grid,
                             function_ref<void(Indices)> body) {
  Index first = function.getGridThread(), end = b.multiply(grid);
  // Divisions take a fraction of the instructions in 32 bits.
  auto bound = static_cast<int64_t>(
      std::min<double>(boundExtent(end.value, batch.value, chunk), INT32_MAX));
  auto narrow = [&](Index index) { return index.narrow(bound); };
  Indices extents = llvm::map_to_vector<4>(grid, narrow);
  b.loop(
      narrow(first), narrow(end),
      narrow(workingBlocks.value_or(function.getBlocks()) *
             function.blockThreads),
      [&](Index point) {
        body(llvm::map_to_vector<4>(delinearize(point, extents),
                                    [](Index index) { return index.widen(); }));
      });
}

void GpuKernel::forEachVector(const TaskCounter &, ArrayRef<Size> shape,
                              int64_t lanes,
                              function_ref<void(const Lanes &)> body) {
  // Longer vectors would leave too few threads.
  constexpr int64_t kMostLanes = 16;
  lanes = std::min(lanes, kMostLanes);
  const Size &length = shape.back();
  Indices grid = b.indices(shape);
  grid.back() = grid.back().divideUp(lanes);
  if (mostVectors)
    mostVectors =
        mostVectors->max(multiply(shape.drop_back()) * length.ceilDiv(lanes));
  forEachPoint(grid, [&](Indices outer) {
    Index vector = outer.pop_back_val(), start = vector * lanes;
    auto emitWhole = [&] { body(Lanes::after(outer, {start, lanes})); };
    auto emitRest = [&] {
      body(Lanes::after(
          outer, length.isStatic()
                     ? Span{start, length.getStatic() % lanes}
                     : Span{start, lanes, (b.index(length) % lanes).value}));
    };
    if (length.divideExactly(lanes))
      return emitWhole();
    if (length.isAtMost(lanes - 1))
      return emitRest();
    b.branch(vector.isLess(b.index(length) / lanes), emitWhole, emitRest);
  });
}

void GpuKernel::fillOwnHalo() {
  if (!ownsHalo())
    return;

  // A halo has three parts, so each thread should get about three vectors.
  constexpr int64_t kThreadBytes = 48, kMostBlocks = 1 << 16;
  Size bytes = getBufferBytes(kernel, sizes, kernel.getBufferAttr()) -
               getResultView().strides[2] *
                   multiply(ArrayRef(sizes.getSizes(kernel)).drop_back());
  workingBlocks = b.index(bytes)
                      .divideUp(kThreadBytes * function.blockThreads)
                      .min(kMostBlocks)
                      .narrow()
                      .min(function.getBlocks().narrow());
  b.branch(function.block.narrow().isLess(*workingBlocks),
           [&] { fillHalo(/*countTasks=*/{}); });
  workingBlocks.reset();
}
