//===- QkitToCPU.cpp - From planned kernels to loop nests -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CpuKernel.h"

#include "../Kernels/Emitters.h"
#include "../Kernels/ModelEmitter.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Runtime/Abi.h"

namespace qkit {
#define GEN_PASS_DEF_CONVERTQKITTOCPUPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

namespace {
class CpuModelEmitter : public ModelEmitter {
public:
  using ModelEmitter::ModelEmitter;

private:
  void launch(const Phase &phase, const Frame &frame) override;
  Value locateBags(int64_t step, const List &list) override;
  Value prepareFaults(int64_t) override { return runContext; }
  Value getStatus() override { return b.load(runContext, b.getI32Type()); }
};
} // namespace

static TaskCounter emitKernel(CpuKernel &context) {
  if (context.ownsHalo())
    context.b.branch(context.task.equals(0),
                     [&] { context.fillHalo(KernelContext::countOneTask); });
  Operation *anchor = context.kernel.getAnchor();
  if (auto op = dyn_cast_if_present<BagOp>(anchor))
    return emitBags(context, op);
  if (auto op = dyn_cast_if_present<RowwiseQuantizeOp>(anchor))
    return emitPacking(context, op);
  return emitGenericKernel(context);
}

void CpuModelEmitter::launch(const Phase &phase, const Frame &frame) {
  CodeBuilder inner(b.getLoc(), entry);
  FuncOp function = inner.beginFunction(
      phase.getName(), {b.getPointerType(), b.getI64Type()}, {});
  function.setPrivate();
  function->setAttr("llvm.linkage",
                    b.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));

  Values words = frame.getWords(), loaded(words.size());
  for (int64_t i = 0; i < std::ssize(words); ++i)
    loaded[i] =
        inner.load(inner.offset(function.getArgument(0), i * kPointerBytes),
                   words[i].getType());
  CpuKernel context(phase, frame.rebind(inner, loaded),
                    inner.index(function.getArgument(1)), blob);
  TaskCounter countTasks = emitKernel(context);
  func::ReturnOp::create(inner);

  function = cast<FuncOp>(deduplicate(function));
  b.callRuntime(kLaunchSymbol,
                {runContext, b.index(phase.step).value,
                 func::ConstantOp::create(b, function.getFunctionType(),
                                          function.getName()),
                 b.storeWords(words), countTasks(frame).value});
}

Value CpuModelEmitter::locateBags(int64_t step, const List &list) {
  Value fields =
      b.storeWords({list.segments, b.index(getElementSize(list.kind)).value,
                    b.index(list.split != Split::Lengths).value,
                    b.index(list.split == Split::Boundaries).value,
                    list.bags.value, list.indices.value, list.weights.value});
  return b.callRuntime(kLocateBagsSymbol,
                       {runContext, b.index(step).value, fields},
                       b.getPointerType());
}

namespace {
struct ConvertQkitToCPU
    : qkit::impl::ConvertQkitToCPUPassBase<ConvertQkitToCPU> {
  void runOnOperation() override {
    FailureOr<FuncOp> model = getModelFunction(getOperation());
    if (failed(model) || failed(verifyPlanned(*model, /*forGpu=*/false)) ||
        failed(CpuModelEmitter(*model).replaceModel()))
      signalPassFailure();
  }
};
} // namespace
