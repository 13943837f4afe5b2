//===- PlanMemory.cpp - Place each kernel's result ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Schedule/MemoryPlan.h"

namespace qkit {
#define GEN_PASS_DEF_PLANMEMORYPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

using Halos = DenseMap<Operation *, Shape>;

/// Returns the kernel that writes the memory of `tensor`, or null.
static KernelOp getWriter(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor.getDefiningOp<KernelOp>();
}

/// Until offsets are assigned, only the writers of results have buffers.
static KernelOp getWorkspaceWriter(Value tensor) {
  KernelOp writer = getWriter(tensor);
  return writer && !writer.getBuffer() ? writer : nullptr;
}

static KernelOp insertCopy(OpOperand &operand, Location loc) {
  OpBuilder builder(operand.getOwner());
  KernelOp copy = KernelOp::createCopy(builder, loc, operand.get());
  operand.set(copy);
  return copy;
}

static void placeResults(FuncOp function) {
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    KernelOp writer = getWorkspaceWriter(result.get());
    if (!writer)
      writer = insertCopy(result, result.get().getLoc());
    writer.setBufferAttr(BufferAttr::get(function.getContext(), Space::Result,
                                         result.getOperandNumber(), {}));
  }
}

static Shape getNeededHalo(WeightedOp op) {
  auto conv = dyn_cast<ConvOp>(*op);
  if (!conv)
    return {};
  auto [rows, columns] = conv.getWindow();
  Shape halo = {rows.padBefore, columns.padBefore, rows.padAfter,
                columns.padAfter};
  return *llvm::max_element(halo) > 0 ? halo : Shape();
}

/// Sees that each layer's input is in a buffer that it may read beyond.
static Halos provideMargins(FuncOp function) {
  Halos halos;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    auto op = dyn_cast_if_present<WeightedOp>(kernel.getAnchor());
    if (!op)
      continue;
    Shape needed = getNeededHalo(op);
    // Only `fma` takes its input one element at a time.
    if (needed.empty() &&
        kernel.getScheduleAttr().getAlgorithm() == Algorithm::Fma)
      continue;

    OpOperand &input =
        kernel->getOpOperand(cast<BlockArgument>(op.getInput()).getArgNumber());
    KernelOp writer = getWorkspaceWriter(input.get());
    // A reshape is free only on dense memory.
    bool isReshaped =
        writer && llvm::any_of(writer->getUsers(), llvm::IsaPred<ReshapeOp>);
    if (!writer || (isReshaped && !needed.empty()))
      writer = insertCopy(input, kernel.getLoc());

    Shape &halo = halos[writer];
    halo.resize(std::max(halo.size(), needed.size()));
    for (auto [size, least] : llvm::zip(halo, needed))
      size = std::max(size, least);
  }
  return halos;
}

/// Returns whether each element of `argument` is read only to compute the
/// result's element at the same position.
static bool isReadPointwise(BlockArgument argument) {
  return llvm::all_of(argument.getUsers(), [&](Operation *user) {
    auto conv = dyn_cast<ConvOp>(user);
    return conv ? conv.getInput() != argument : user->hasTrait<Pointwise>();
  });
}

namespace {
class WorkspacePlanner {
public:
  WorkspacePlanner(FuncOp function, Halos halos)
      : kernels(function.getOps<KernelOp>()), chunk(getChunk(function)),
        halos(std::move(halos)) {
    for (auto [step, kernel] : llvm::enumerate(kernels)) {
      lastUses[kernel] = static_cast<int64_t>(step);
      for (Value input : kernel.getInputs())
        if (KernelOp writer = getWriter(input))
          lastUses[writer] = static_cast<int64_t>(step);
    }
  }

  /// Gives buffers to the kernels that have none, and returns their total size.
  FailureOr<int64_t> run();

private:
  KernelOp findOverwritable(KernelOp kernel, int64_t step) const;

  SmallVector<KernelOp> kernels;
  int64_t chunk;
  Halos halos;
  DenseMap<Operation *, int64_t> lastUses;
};
} // namespace

KernelOp WorkspacePlanner::findOverwritable(KernelOp kernel,
                                            int64_t step) const {
  for (auto [input, argument] :
       llvm::zip_equal(kernel.getInputs(), kernel.getBody()->getArguments())) {
    KernelOp writer = getWorkspaceWriter(input);
    auto isSameMemory = [&](Value other) { return getWriter(other) == writer; };
    if (writer && lastUses.at(writer) == step && isReadPointwise(argument) &&
        llvm::count_if(kernel.getInputs(), isSameMemory) == 1 &&
        getShape(input) == getShape(kernel) &&
        halos.lookup(writer) == halos.lookup(kernel) &&
        getElementSize(getElementKind(input)) ==
            getElementSize(getElementKind(kernel)))
      return writer;
  }
  return nullptr;
}

FailureOr<int64_t> WorkspacePlanner::run() {
  SmallVector<Allocation> allocations;
  llvm::MapVector<KernelOp, size_t> allocationOf;
  for (auto [index, kernel] : llvm::enumerate(kernels)) {
    if (kernel.getBuffer())
      continue;
    auto step = static_cast<int64_t>(index);
    if (KernelOp dead = findOverwritable(kernel, step)) {
      size_t reused = allocationOf[dead];
      allocationOf[kernel] = reused;
      allocations[reused].lastStep = lastUses[kernel];
      continue;
    }
    Shape shape = getStoredShape(kernel, chunk, halos.lookup(kernel));
    if (countElements(shape) > kMostElements)
      return kernel.emitOpError("needs a buffer of shape ")
             << formatShape(shape) << ", which has over 2^40 elements";
    allocationOf[kernel] = allocations.size();
    allocations.push_back(
        {countElements(shape) * getElementSize(getElementKind(kernel)), step,
         lastUses[kernel]});
  }

  int64_t size = assignOffsets(allocations);
  for (auto [kernel, index] : allocationOf)
    kernel.setBufferAttr(BufferAttr::get(kernel.getContext(), Space::Workspace,
                                         allocations[index].offset,
                                         halos.lookup(kernel)));
  return size;
}

namespace {
struct PlanMemory : qkit::impl::PlanMemoryPassBase<PlanMemory> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    if (failed(verifyScheduled(function)))
      return signalPassFailure();
    for (KernelOp kernel : function.getOps<KernelOp>())
      kernel.removeBufferAttr();

    placeResults(function);
    Halos halos = provideMargins(function);
    FailureOr<int64_t> size =
        WorkspacePlanner(function, std::move(halos)).run();
    if (failed(size))
      return signalPassFailure();
    function->setAttr(kWorkspaceAttr,
                      Builder(&getContext()).getI64IntegerAttr(*size));
  }
};
} // namespace
