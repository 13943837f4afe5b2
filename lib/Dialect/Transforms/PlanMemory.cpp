//===- PlanMemory.cpp - Place each kernel's result ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/KernelGroups.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Schedule/MemoryPlan.h"

namespace qkit {
#define GEN_PASS_DEF_PLANMEMORYPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
/// Tensors are known here by the kernel's result that holds their memory.
class MemoryPlanner {
public:
  MemoryPlanner(FuncOp function, KernelSizes &sizes)
      : function(function), sizes(sizes) {}

  /// Gives every kernel its buffers, and returns the size of the workspace.
  FailureOr<int64_t> run();

private:
  /// An element of `fixed` or of `slotted`.
  struct Place {
    bool isSlot;
    size_t number;
  };
  Allocation &get(Place place) {
    return (place.isSlot ? slotted : fixed)[place.number];
  }
  Place addAllocation(const Size &bytes, int64_t firstStep, int64_t lastStep);
  BufferAttr describe(Place place, ArrayRef<int64_t> halo,
                      ArrayRef<int64_t> channels);

  Value getWorkspaceSource(Value tensor) const;
  void placeResults();
  void provideMargins(KernelOp kernel, LayerOp op);
  void placeInConcat(KernelOp kernel, ConcatOp op);
  void numberSteps(const KernelGroups &groups);
  Value findOverwritable(KernelOp kernel, int64_t step) const;
  LogicalResult allocate(KernelOp kernel, int64_t step);
  BufferAttr getBuffer(Value result);
  void record(KernelOp kernel);

  FuncOp function;
  KernelSizes &sizes;
  /// The tensors that go straight into the caller's buffers.
  DenseMap<Value, unsigned> resultNumbers;
  DenseMap<Value, Shape> halos;
  /// The channels of the tensors that have room for more than their own.
  DenseMap<Value, int64_t> paddedChannels;
  /// The operands of a concat that lie in its result, and their first channels.
  DenseMap<Value, std::pair<Value, int64_t>> parts;
  /// The kernels of a group share a step.
  DenseMap<Operation *, int64_t> steps;
  DenseSet<int64_t> groupSteps;
  DenseMap<Value, int64_t> lastUses;
  SmallVector<Allocation> fixed, slotted;
  DenseMap<Value, Place> allocationOf;
  DenseMap<Operation *, Place> scratchOf;
};
} // namespace

/// Returns what holds the memory of `tensor`, if that is in the workspace.
Value MemoryPlanner::getWorkspaceSource(Value tensor) const {
  Value source = lookThroughReshapes(tensor);
  return source.getDefiningOp<KernelOp>() && !resultNumbers.contains(source)
             ? source
             : Value();
}

static Value insertCopy(OpOperand &operand, Location loc) {
  OpBuilder builder(operand.getOwner());
  operand.set(KernelOp::createCopy(builder, loc, operand.get()));
  return operand.get();
}

void MemoryPlanner::placeResults() {
  for (OpOperand &result : function.front().getTerminator()->getOpOperands()) {
    Value source = getWorkspaceSource(result.get());
    if (!source)
      source = insertCopy(result, result.get().getLoc());
    resultNumbers[source] = result.getOperandNumber();
  }
}

/// A reshape is free only on dense memory, and sums by channel are one too.
static bool mustBeDense(Value source) {
  auto flattens = [](Operation *op) {
    auto kernel = dyn_cast<KernelOp>(op);
    return kernel ? sumsByChannel(kernel.getAnchor()) : isa<ReshapeOp>(op);
  };
  return flattens(source.getDefiningOp()) ||
         llvm::any_of(source.getUsers(), flattens);
}

/// Sees that a layer's input is in a buffer that it may read beyond.
void MemoryPlanner::provideMargins(KernelOp kernel, LayerOp op) {
  Shape needed = getNeededHalo(op);
  // Only `fma` takes its input one element at a time, and packed floats do.
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (needed.empty() && (schedule ? schedule.getAlgorithm() == Algorithm::Fma
                                  : isFloat(op.getInput())))
    return;

  OpOperand &input =
      kernel->getOpOperand(cast<BlockArgument>(op.getInput()).getArgNumber());
  Value source = getWorkspaceSource(input.get());
  int64_t channels = getShape(input.get()).back();
  bool padsPixels = copiesPixelsInWords(kernel) && channels % 4 != 0;
  auto isShared = [&] {
    return !source.hasOneUse() || !op.getInput().hasOneUse() ||
           isa_and_present<ConcatOp>(
               source.getDefiningOp<KernelOp>().getAnchor());
  };
  if (!source || ((padsPixels || !needed.empty()) && mustBeDense(source)) ||
      (padsPixels && isShared()))
    source = insertCopy(input, kernel.getLoc());
  if (padsPixels)
    paddedChannels[source] = llvm::alignTo(channels, 4);
  else if (int64_t total = countSectorChannels(kernel);
           total > 0 && !mustBeDense(source) && !isShared())
    paddedChannels[source] = total;

  Shape &halo = halos[source];
  halo.resize(std::max(halo.size(), needed.size()));
  for (auto [size, least] : llvm::zip(halo, needed))
    size = std::max(size, least);
}

/// Has kernels write the operands of a concat where it would copy them.
void MemoryPlanner::placeInConcat(KernelOp kernel, ConcatOp op) {
  if (op.getAxis() + 1 != getShape(op).size() ||
      getShape(op).back() == kDynamic || !getWorkspaceSource(kernel))
    return;
  int64_t channel = 0;
  for (Value argument : op.getInputs()) {
    Value input = kernel.getInputFor(argument);
    auto writer = input.getDefiningOp<KernelOp>();
    if (writer && argument.hasOneUse() && input.hasOneUse() &&
        !mustBeDense(input) && !isa_and_present<ConcatOp>(writer.getAnchor()))
      parts[input] = {kernel, channel};
    channel += getShape(input).back();
  }
}

void MemoryPlanner::numberSteps(const KernelGroups &groups) {
  int64_t step = 0;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    if (groups.staysInside(kernel))
      kernel.setBufferAttr(
          BufferAttr::get(kernel.getContext(), Space::Ring, 0, {}, {}));
    steps[kernel] = step;
    for (Value result : kernel->getResults())
      lastUses[result] = step;
    for (Value input : kernel.getInputs())
      lastUses[lookThroughReshapes(input)] = step;
    if (groups.joinsNext(kernel))
      groupSteps.insert(step);
    else
      ++step;
  }
}

/// Returns whether each element of `argument` is read only to compute the
/// result's element at the same position.
static bool isReadPointwise(BlockArgument argument) {
  return llvm::all_of(argument.getUsers(), [&](Operation *user) {
    auto conv = dyn_cast<ConvOp>(user);
    return conv ? conv.getInput() != argument : user->hasTrait<Pointwise>();
  });
}

Value MemoryPlanner::findOverwritable(KernelOp kernel, int64_t step) const {
  // Other threads may yet need any row that the start of a group reads.
  if (groupSteps.contains(step))
    return {};
  for (auto [input, argument] :
       llvm::zip_first(kernel.getInputs(), kernel.getBody()->getArguments())) {
    Value source = getWorkspaceSource(input);
    auto isSameMemory = [&](Value other) {
      return lookThroughReshapes(other) == source;
    };
    if (source && lastUses.at(source) == step && isReadPointwise(argument) &&
        llvm::count_if(kernel.getInputs(), isSameMemory) == 1 &&
        getShape(input) == getShape(kernel) && !isBits(kernel) &&
        halos.lookup(source) == halos.lookup(kernel) &&
        getElementSize(getElementKind(input)) ==
            getElementSize(getElementKind(kernel)))
      return source;
  }
  return {};
}

MemoryPlanner::Place MemoryPlanner::addAllocation(const Size &bytes,
                                                  int64_t firstStep,
                                                  int64_t lastStep) {
  Size planned = getPlannedBytes(bytes, function);
  SmallVector<Allocation> &list = planned.isStatic() ? fixed : slotted;
  list.push_back({KernelSizes::estimate(planned, getChunk(function)), firstStep,
                  lastStep});
  return {!planned.isStatic(), list.size() - 1};
}

BufferAttr MemoryPlanner::describe(Place place, ArrayRef<int64_t> halo,
                                   ArrayRef<int64_t> channels) {
  return BufferAttr::get(function.getContext(),
                         place.isSlot ? Space::Slot : Space::Workspace,
                         get(place).offset, halo, channels);
}

LogicalResult MemoryPlanner::allocate(KernelOp kernel, int64_t step) {
  for (Value own : kernel->getResults()) {
    bool isPart = parts.contains(own);
    Value result = isPart ? parts[own].first : own;
    if (resultNumbers.contains(result) || allocationOf.contains(result) ||
        streams(kernel))
      continue;
    if (Value dead = isPart || paddedChannels.contains(result)
                         ? Value()
                         : findOverwritable(kernel, step)) {
      Place reused = allocationOf[dead];
      allocationOf[result] = reused;
      get(reused).lastStep = lastUses[result];
      continue;
    }
    Sizes shape = getWorkspaceShape(result, sizes, halos.lookup(result));
    if (int64_t channels = paddedChannels.lookup(result))
      shape.back() = channels;
    if (Size count = getPlannedBytes(multiply(shape), function);
        count.isPoison() || count.getStaticOrDynamic() > kMostElements)
      return kernel.emitOpError("needs a buffer of shape ")
             << formatSizes(shape) << ", which has over 2^40 elements";
    allocationOf[result] =
        addAllocation(multiply(shape) * getElementSize(getElementKind(result)),
                      step, lastUses[result]);
  }
  if (Size bytes = getScratchBytes(kernel, sizes); bytes != 0)
    scratchOf[kernel] = addAllocation(bytes, step, step);
  return success();
}

BufferAttr MemoryPlanner::getBuffer(Value result) {
  if (auto found = resultNumbers.find(result); found != resultNumbers.end())
    return BufferAttr::get(result.getContext(), Space::Result, found->second,
                           {}, {});
  if (auto found = parts.find(result); found != parts.end()) {
    auto [whole, first] = found->second;
    BufferAttr buffer = getBuffer(whole);
    return BufferAttr::get(result.getContext(), buffer.getSpace(),
                           buffer.getPosition(), buffer.getHalo(),
                           {first, getShape(whole).back()});
  }
  if (streams(result.getDefiningOp<KernelOp>()))
    return BufferAttr::get(result.getContext(), Space::Ring, 0,
                           halos.lookup(result), {});
  Shape channels;
  if (int64_t total = paddedChannels.lookup(result))
    channels = {0, total};
  return describe(allocationOf.at(result), halos.lookup(result), channels);
}

void MemoryPlanner::record(KernelOp kernel) {
  kernel.setBufferAttr(getBuffer(kernel));
  SmallVector<Attribute> sides;
  for (Value result : kernel.getSideResults())
    sides.push_back(getBuffer(result));
  if (!sides.empty())
    kernel.setSideBuffersAttr(ArrayAttr::get(kernel.getContext(), sides));
  if (auto found = scratchOf.find(kernel); found != scratchOf.end())
    kernel.setScratchAttr(describe(found->second, {}, {}));
}

FailureOr<int64_t> MemoryPlanner::run() {
  moveTransposesToProducts(function);
  placeResults();
  for (KernelOp kernel : function.getOps<KernelOp>())
    if (auto op = dyn_cast_if_present<LayerOp>(kernel.getAnchor()))
      provideMargins(kernel, op);

  SmallVector<KernelOp> kernels(function.getOps<KernelOp>());
  KernelGroups groups(function, sizes);
  for (KernelOp kernel : kernels) {
    if (streams(kernel) && !canStream(kernel) && !groups.staysInside(kernel))
      return kernel.emitOpError("cannot pass its rows through a ring");
    if (auto op = dyn_cast_if_present<ConcatOp>(kernel.getAnchor()))
      placeInConcat(kernel, op);
  }
  numberSteps(groups);
  for (KernelOp kernel : kernels)
    if (failed(allocate(kernel, steps[kernel])))
      return failure();

  int64_t size = assignOffsets(fixed);
  assignSlots(slotted);
  for (KernelOp kernel : kernels)
    record(kernel);
  return size;
}

namespace {
struct PlanMemory : qkit::impl::PlanMemoryPassBase<PlanMemory> {
  void runOnOperation() override {
    FuncOp function = getOperation();
    FailureOr<KernelSizes> sizes = verifyScheduled(function);
    if (failed(sizes))
      return signalPassFailure();
    FailureOr<int64_t> size = MemoryPlanner(function, *sizes).run();
    if (failed(size))
      return signalPassFailure();
    function->setAttr(kWorkspaceAttr,
                      Builder(&getContext()).getI64IntegerAttr(*size));
  }
};
} // namespace
