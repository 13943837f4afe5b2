//===- QkitToGPU.cpp - From planned kernels to a gpu.module ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

#include "../Kernels/Emitters.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/Transforms/KernelGroups.h"
#include "qkit/Runtime/Cuda/Abi.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

namespace qkit {
#define GEN_PASS_DEF_CONVERTQKITTOGPUPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
/// The entry runs on the host, where it only computes with device addresses.
class GpuModelEmitter : public ModelEmitter {
public:
  GpuModelEmitter(FuncOp model, KernelSizes &sizes);

private:
  void launch(const Phase &phase, const Frame &frame) override;
  Value locateBags(int64_t step, const List &list) override;
  Value prepareFaults(int64_t step) override {
    return b.callRuntime(cuda::kReserveFaultsSymbol,
                         {runContext, b.index(step).value}, b.getPointerType());
  }
  /// The runtime finds the faults, once the kernels have run.
  Value getStatus() override { return b.constant(b.getI32Type(), 0); }

  void emitLaunch(GpuFunction &function, int64_t step, Index threads,
                  ValueRange words);

  gpu::GPUModuleOp module;
  KernelGroups groups;
  /// The kernels that wait for the last of their group.
  SmallVector<std::pair<Phase, Frame>, 0> waiting;
};
} // namespace

GpuModelEmitter::GpuModelEmitter(FuncOp model, KernelSizes &sizes)
    : ModelEmitter(model, sizes), groups(model, sizes) {
  CodeBuilder outer(b.getLoc(), entry);
  Attribute target = NVVM::NVVMTargetAttr::get(
      b.getContext(), /*optLevel=*/2, "nvptx64-nvidia-cuda",
      getTarget(model).ptxChip, getTarget(model).features);
  module = gpu::GPUModuleOp::create(outer, "kernels", ArrayRef(target));
  model->getParentOp()->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                                b.getUnitAttr());
}

void GpuModelEmitter::emitLaunch(GpuFunction &function, int64_t step,
                                 Index threads, ValueRange words) {
  auto kernel = cast<gpu::GPUFuncOp>(deduplicate(function.finish()));
  b.callRuntime(cuda::kBeginStepSymbol, {runContext, b.index(step).value});
  Value one = b.index(1).value;
  gpu::KernelDim3 grid = {threads.divideUp(function.blockThreads).value, one,
                          one};
  gpu::KernelDim3 block = {
      b.index(function.blockThreads + function.extraThreads).value, one, one};
  Values operands(words);
  for (int64_t bits : function.scalars)
    operands.push_back(b.index(bits).value);
  if (function.pixelMap) {
    auto [map, base, outermost] = *function.pixelMap;
    Values fields;
    for (int64_t field :
         std::bit_cast<std::array<int64_t, sizeof(map) / kPointerBytes>>(map))
      fields.push_back(b.index(field).value);
    fields.front() = b.offset(words[base], fields.front());
    fields[offsetof(cuda::PixelMap, sizes) / kPointerBytes + map.rank - 1] =
        b.index(outermost).value;
    operands.push_back(b.storeWords(fields));
  }
  auto launch = gpu::LaunchFuncOp::create(
      b, kernel, grid, block, b.constant(b.getI32Type(), function.sharedBytes),
      operands);
  if (int32_t flags = (function.isPersistent ? cuda::kPersistent : 0) |
                      (function.isDependent ? cuda::kDependent : 0) |
                      (function.pixelMap ? cuda::kHasPixelMap : 0))
    launch->setAttr(cuda::kLaunchFlagsAttr, b.getI32IntegerAttr(flags));
}

static TaskCounter emitSimpleKernels(std::deque<GpuKernel> &contexts) {
  auto group =
      llvm::to_vector_of<KernelContext *>(llvm::make_pointer_range(contexts));
  auto has = [&](bool (*is)(KernelOp)) {
    return llvm::any_of(group, [&](auto *each) { return is(each->kernel); });
  };
  if (has(isTensorCoreProduct))
    return emitProducts(group);
  if (has(foldsRows))
    return emitWarpRows(group);
  GpuKernel &context = contexts.front();
  Operation *anchor = context.kernel.getAnchor();
  if (isPictureTranspose(anchor) && !isBits(context.kernel))
    return emitPlanesToPixels(context, cast<TransposeOp>(anchor));
  if (transposesTiles(context.kernel))
    return emitTiledTranspose(context, cast<TransposeOp>(anchor));
  if (ScheduleAttr schedule = context.kernel.getScheduleAttr();
      schedule && schedule.getAlgorithm() == Algorithm::ThreadTaps)
    return emitThreadTaps(context, cast<ConvOp>(anchor));
  if (!anchor)
    return emitGenericKernel(context);
  return llvm::TypeSwitch<Operation *, TaskCounter>(anchor)
      .Case([&](BagOp op) { return emitBags(context, op); })
      .Case([&](RowwiseQuantizeOp op) { return emitPacking(context, op); })
      .Case([&](BlockMatMulOp op) { return emitBlockProducts(context, op); })
      .Case([&](RoundRowsOp op) { return emitRoundingByQuads(context, op); })
      .Case([&](HadamardOp op) { return emitWarpHadamard(context, op); })
      .Case([&](AttentionOp op) {
        return context.isSecondPhase ? emitWarpQueries(context, op)
                                     : emitKeyFragments(context, op);
      })
      .Default([&](Operation *) { return emitGenericKernel(context); });
}

static TaskCounter emitGroup(std::deque<GpuKernel> &contexts) {
  GpuKernel &first = contexts.front();
  if (ScheduleAttr schedule = first.kernel.getScheduleAttr();
      schedule && getStepTraits(schedule.getAlgorithm()).usesTensorCores)
    return emitTensorCoreLayer(first, cast<LayerOp>(first.kernel.getAnchor()));
  first.awaitInputs();
  TaskCounter countTasks = emitSimpleKernels(contexts);
  for (GpuKernel &context : contexts)
    context.fillOwnHalo();
  return countTasks;
}

void GpuModelEmitter::launch(const Phase &phase, const Frame &frame) {
  waiting.emplace_back(phase, frame);
  if (groups.joinsNext(phase.kernel))
    return;

  auto members = std::exchange(waiting, {});
  Values words;
  for (const Frame &each : llvm::make_second_range(members))
    words.append(each.getWords());
  GpuFunction function(module, phase.getName(), ValueRange(words).getTypes());
  // Emitters add more.
  Values given(function.op.getArguments());
  ValueRange arguments = given;
  std::deque<GpuKernel> contexts;
  for (const auto &[own, outer] : members) {
    size_t count = outer.getWords().size();
    contexts.emplace_back(
        function, own, outer.rebind(function.b, arguments.take_front(count)));
    arguments = arguments.drop_front(count);
  }
  TaskCounter countTasks = emitGroup(contexts);
  emitLaunch(function, phase.step, countTasks(frame), words);
}

Value GpuModelEmitter::locateBags(int64_t step, const List &list) {
  constexpr int64_t kBagsInBlock = 1024, kMostBlocks = 128;
  Index blocks = (list.bags / kBagsInBlock).max(1).min(kMostBlocks);
  Value boundaries = b.callRuntime(
      cuda::kReserveSymbol, {runContext, ((list.bags + 1 + blocks) * 8).value},
      b.getPointerType());
  Values words = {boundaries,      prepareFaults(step), list.segments,
                  list.bags.value, list.indices.value,  list.weights.value};
  auto launchPass = [&](LocatorPass pass, StringRef name, Index count) {
    GpuFunction function(module, (name + "_bags_" + Twine(step)).str(),
                         ValueRange(words).getTypes());
    function.blockThreads = kMostBlocks;
    ValueRange own = function.op.getArguments();
    CodeBuilder &inner = function.b;
    emitBagLocator(function, pass,
                   {list.split, list.kind, own[2], inner.index(own[3]),
                    inner.index(own[4]), inner.index(own[5])},
                   own[0], own[1]);
    emitLaunch(function, step, count * function.blockThreads, words);
  };
  Index ifSeveral = b.select(blocks.equals(1), 0, blocks);
  if (list.split == Split::Lengths)
    launchPass(LocatorPass::Sum, "sum", ifSeveral);
  launchPass(LocatorPass::Locate, "locate", blocks);
  launchPass(LocatorPass::Clear, "clear", ifSeveral);
  return boundaries;
}

namespace {
struct ConvertQkitToGPU
    : qkit::impl::ConvertQkitToGPUPassBase<ConvertQkitToGPU> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerGpuInterfaces(registry);
  }

  void runOnOperation() override {
    FailureOr<FuncOp> model = getModelFunction(getOperation());
    if (failed(model))
      return signalPassFailure();
    FailureOr<KernelSizes> sizes = verifyPlanned(*model, /*forGpu=*/true);
    if (failed(sizes) || failed(GpuModelEmitter(*model, *sizes).replaceModel()))
      signalPassFailure();
  }
};
} // namespace
