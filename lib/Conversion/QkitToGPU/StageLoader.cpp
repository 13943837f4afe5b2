//===- StageLoader.cpp - Copying operands into shared memory --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "StageLoader.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using NVVM::NVVMMemorySpace;

Value codegen::castTo(CodeBuilder &b, NVVMMemorySpace space, Value pointer) {
  return LLVM::AddrSpaceCastOp::create(
      b, b.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space)),
      pointer);
}

Size codegen::locateFirstWindow(KernelContext &context, LayerOp op) {
  auto writer =
      context.kernel.getInputFor(op.getInput()).getDefiningOp<KernelOp>();
  Shape halo(writer ? writer.getBufferAttr().getHalo() : ArrayRef<int64_t>());
  if (halo.empty())
    return 0;
  Shape needed = getNeededHalo(op);
  Sizes strides = context.getView(op.getInput()).strides;
  needed.resize(halo.size());
  auto window = dyn_cast<WindowOp>(*op);
  Size left = window ? context.getColumnPads(window).first : 0;
  return (halo[0] - needed[0]) * strides[1] + (halo[1] - left) * strides[2];
}

StageLoader::StageLoader(const Product &product)
    : context(product.context), b(context.b), layout(product.layout),
      tasks(product.tasks), tile(product.tile), weights(product.weights),
      ring(context.function.getSharedMemory(layout.getSharedBytes())),
      residual(product.residual), thread(context.function.thread.narrow()) {}

Value StageLoader::locateWeights(const ProductTasks::Task &task) const {
  Index stage = task.block * layout.stages + task.split * layout.splitStages;
  return b.offset(weights, stage.widen() * layout.getWeightBytes());
}
