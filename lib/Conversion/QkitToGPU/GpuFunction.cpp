//===- GpuFunction.cpp - A gpu.func and its threads -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "GpuFunction.h"

#include "qkit/Runtime/Cuda/Driver.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

template <typename Op>
Index GpuFunction::read() {
  return b.index(b.emit<arith::IndexCastUIOp>(
      b.getI64Type(), Op::create(b, gpu::Dimension::x)));
}

GpuFunction::GpuFunction(gpu::GPUModuleOp module, StringRef name,
                         TypeRange arguments)
    : b(module.getLoc(), module.getBody(), module.getBody()->end()),
      op(gpu::GPUFuncOp::create(b, name, b.getFunctionType(arguments, {}))) {
  op->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  b.setInsertionPointToStart(&op.front());
  thread = read<gpu::ThreadIdOp>();
  block = read<gpu::BlockIdOp>();
}

Index GpuFunction::getGridThread() { return block * blockThreads + thread; }

Index GpuFunction::getBlocks() { return read<gpu::GridDimOp>(); }

void GpuFunction::awaitPredecessor() {
  isDependent = true;
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::launch_dependents);
}

Value GpuFunction::getSharedMemory(int64_t bytes) {
  constexpr llvm::StringLiteral kName = "shared_memory";
  // `wgmma` swizzles by the address, in a pattern of this length.
  constexpr int64_t kSwizzleBytes = 1024;
  sharedBytes = bytes;
  auto module = op->getParentOfType<gpu::GPUModuleOp>();
  auto memory = module.lookupSymbol<LLVM::GlobalOp>(kName);
  if (!memory) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    // Each launch gives the size of such an array.
    memory = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
        LLVM::Linkage::External, kName, Attribute(), kSwizzleBytes,
        static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  }
  return LLVM::AddressOfOp::create(b, memory);
}

Value GpuFunction::addScalar(int64_t bits) {
  // All arguments together may have 4 KiB.
  constexpr unsigned kMostArguments = 256;
  unsigned number = op.getNumArguments() - pixelMap.has_value();
  if (number >= kMostArguments)
    return {};
  scalars.push_back(bits);
  (void)op.insertArgument(number, b.getI64Type(), nullptr, b.getLoc());
  return op.getArgument(number);
}

Value GpuFunction::addPixelMap(Value base, const cuda::PixelMap &map,
                               const Size &outermost) {
  pixelMap = {map, cast<BlockArgument>(base).getArgNumber(), outermost};
  Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), sizeof(cuda::TensorMap));
  DictionaryAttr byValue = b.getDictionaryAttr(
      {b.getNamedAttr(LLVM::LLVMDialect::getByValAttrName(),
                      TypeAttr::get(bytes)),
       b.getNamedAttr(LLVM::LLVMDialect::getAlignAttrName(),
                      b.getI32IntegerAttr(alignof(cuda::TensorMap)))});
  (void)op.insertArgument(op.getNumArguments(), b.getPointerType(), byValue,
                          b.getLoc());
  return op.getArguments().back();
}

void GpuFunction::report(Value record, Fault::Kind kind, Index position,
                         Index value, Index limit) {
  using Record = cuda::FaultRecord;
  constexpr int64_t kPieceRange = int64_t{1} << Record::kPieceBits;
  SmallVector<Index> pieces = {b.index(static_cast<int64_t>(kind))};
  for (Index number : {value, limit}) {
    for (int i = 0; i < Record::kPiecesOfNumber; ++i) {
      pieces.push_back(number % kPieceRange);
      number = number / kPieceRange;
    }
  }
  for (int64_t i = 0; i < std::ssize(pieces); ++i)
    LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::umin,
                              b.offset(record, 8 * i),
                              (position * kPieceRange + pieces[i]).value,
                              LLVM::AtomicOrdering::monotonic, "device");
}

gpu::GPUFuncOp GpuFunction::finish() {
  gpu::ReturnOp::create(b);
  while (!constants.empty()) {
    for (Operation *user : constants.pop_back_val().getUsers()) {
      if (auto load = dyn_cast<LLVM::LoadOp>(user))
        load.setInvariant(!load.getVolatile_());
      else if (isa<LLVM::GEPOp>(user))
        constants.push_back(user->getResult(0));
    }
  }
  op.setKnownBlockSize(ArrayRef<int32_t>{
      static_cast<int32_t>(blockThreads + extraThreads), 1, 1});
  if (expectedBlocks > 0)
    op->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                b.getI32IntegerAttr(static_cast<int32_t>(expectedBlocks)));
  return op;
}
