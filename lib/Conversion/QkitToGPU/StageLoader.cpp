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

Value StageLoader::getSlot(Index slot) const {
  return b.offset(ring, slot * layout.getSlotBytes());
}

Value StageLoader::getFullBarrier(Index slot) const {
  return b.offset(ring, slot * MmaLayout::kBarrierBytes +
                            layout.slots * layout.getSlotBytes());
}

void StageLoader::initializeBarrier(Value barrier, int64_t arrivals) const {
  NVVM::MBarrierInitOp::create(b, barrier, b.index(arrivals).narrow().value,
                               /*predicate=*/Value());
}

void StageLoader::awaitBarrier(Value barrier, Index parity) const {
  constexpr int64_t kPatienceNanoseconds = 10'000'000;
  NVVM::MBarrierTryWaitParityOp::create(
      b, barrier, parity.value,
      b.constant(b.getI32Type(), kPatienceNanoseconds));
}

std::pair<Value, Value> StageLoader::locateWeights(Index block, Index stage,
                                                   Index slot) const {
  Value to = b.offset(getSlot(slot), layout.blockPixels * layout.rowBytes);
  Index start = (block * layout.stages + stage).widen();
  return {to, b.offset(weights, start * layout.getWeightBytes())};
}

void StageLoader::fetchWeights(Index block, Index stage, Index slot,
                               int64_t expected) const {
  auto [to, from] = locateWeights(block, stage, slot);
  Value barrier = getFullBarrier(slot);
  NVVM::MBarrierArriveExpectTxOp::create(
      b, TypeRange(), ValueRange{barrier, b.index(expected).narrow().value});
  Value shared = castTo(b, NVVMMemorySpace::SharedCluster, to),
        global = castTo(b, NVVMMemorySpace::Global, from);
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      b, shared, global, barrier,
      b.index(layout.getWeightBytes()).narrow().value,
      /*multicastMask=*/Value(), /*l2CacheHint=*/Value());
}

Value StageLoader::isResidualFar() const {
  constexpr int64_t kCachedBytes = 4 << 20;
  return b.index(kCachedBytes)
      .isLess(qkit::multiply(context.getLoopShape(context.kernel)));
}
