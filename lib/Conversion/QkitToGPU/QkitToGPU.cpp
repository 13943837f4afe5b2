//===- QkitToGPU.cpp - From planned kernels to a gpu.module ---------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuKernel.h"

#include "../Kernels/Emitters.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Runtime/Cuda/Abi.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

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
  explicit GpuModelEmitter(FuncOp model);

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
};
} // namespace

GpuModelEmitter::GpuModelEmitter(FuncOp model) : ModelEmitter(model) {
  // The first with `cp.async`. The driver compiles its PTX for any later one.
  constexpr llvm::StringLiteral kChip = "sm_80";
  CodeBuilder outer(b.getLoc(), entry);
  Attribute target = NVVM::NVVMTargetAttr::get(b.getContext(), /*optLevel=*/2,
                                               "nvptx64-nvidia-cuda", kChip,
                                               getTarget(model).features);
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
  gpu::KernelDim3 block = {b.index(function.blockThreads).value, one, one};
  gpu::LaunchFuncOp::create(b, kernel, grid, block,
                            b.constant(b.getI32Type(), function.sharedBytes),
                            words);
}

static TaskCounter emitKernel(GpuKernel &context) {
  Operation *anchor = context.kernel.getAnchor();
  if (ScheduleAttr schedule = context.kernel.getScheduleAttr();
      schedule && getStepTraits(schedule.getAlgorithm()).usesTensorCores)
    return emitTensorCoreLayer(context, cast<LayerOp>(anchor));
  if (auto op = dyn_cast_if_present<BagOp>(anchor))
    return emitBags(context, op);
  if (auto op = dyn_cast_if_present<RowwiseQuantizeOp>(anchor))
    return emitPacking(context, op);
  return emitGenericKernel(context);
}

void GpuModelEmitter::launch(const Phase &phase, const Frame &frame) {
  Values words = frame.getWords();
  GpuFunction function(module, phase.getName(), ValueRange(words).getTypes());
  GpuKernel context(function, phase,
                    frame.rebind(function.b, function.op.getArguments()), blob);
  TaskCounter countTasks = emitKernel(context);
  if (context.ownsHalo())
    context.fillHalo(countTasks);
  emitLaunch(function, phase.step, countTasks(frame), words);
}

Value GpuModelEmitter::locateBags(int64_t step, const List &list) {
  Value boundaries = b.callRuntime(cuda::kReserveSymbol,
                                   {runContext, ((list.bags + 1) * 8).value},
                                   b.getPointerType());
  Values words = {boundaries,      prepareFaults(step), list.segments,
                  list.bags.value, list.indices.value,  list.weights.value};
  GpuFunction function(module, ("locate_bags_" + Twine(step)).str(),
                       ValueRange(words).getTypes());
  ValueRange own = function.op.getArguments();
  CodeBuilder &inner = function.b;
  emitBagLocator(function,
                 {list.split, list.kind, own[2], inner.index(own[3]),
                  inner.index(own[4]), inner.index(own[5])},
                 own[0], own[1]);
  emitLaunch(function, step, b.index(function.blockThreads), words);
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
    if (failed(model) || failed(verifyPlanned(*model, /*forGpu=*/true)) ||
        failed(GpuModelEmitter(*model).replaceModel()))
      signalPassFailure();
  }
};
} // namespace
