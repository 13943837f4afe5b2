//===- LowerLaunches.cpp - From gpu.launch_func to the runtime ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "../Kernels/CodeBuilder.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/Cuda/Abi.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace qkit {
#define GEN_PASS_DEF_LOWERLAUNCHESPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;

/// Returns whether the runtime can make this launch.
static bool isSupported(gpu::LaunchFuncOp launch) {
  auto entry = launch->getParentOfType<func::FuncOp>();
  auto isWord = [](Type type) {
    return type.isInteger(64) || isa<LLVM::LLVMPointerType>(type);
  };
  return entry && entry.getName() == kEntrySymbol &&
         entry.getNumArguments() > 0 && launch->use_empty() &&
         launch.getDynamicSharedMemorySize() &&
         isWord(launch.getGridSizeX().getType()) &&
         llvm::all_of(launch.getKernelOperands().getTypes(), isWord) &&
         llvm::all_of(Values{launch.getGridSizeY(), launch.getGridSizeZ(),
                             launch.getBlockSizeY(), launch.getBlockSizeZ()},
                      isOneInteger);
}

namespace {
struct LowerLaunches : qkit::impl::LowerLaunchesPassBase<LowerLaunches> {
  void runOnOperation() override {
    SmallVector<gpu::LaunchFuncOp> launches;
    getOperation().walk([&](gpu::LaunchFuncOp op) { launches.push_back(op); });
    DenseMap<StringAttr, LLVM::GlobalOp> names;
    for (gpu::LaunchFuncOp launch : launches) {
      if (!isSupported(launch)) {
        launch.emitOpError("is not a launch that convert-qkit-to-gpu makes");
        return signalPassFailure();
      }
      auto entry = launch->getParentOfType<func::FuncOp>();
      CodeBuilder b(launch.getLoc(), entry);
      LLVM::GlobalOp &name = names[launch.getKernelName()];
      if (!name) {
        std::string text = launch.getKernelName().str() + '\0';
        name = LLVM::GlobalOp::create(
            b, LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
            /*isConstant=*/true, LLVM::Linkage::Private,
            launch.getKernelName().str() + "_name", b.getStringAttr(text));
      }

      b.setInsertionPoint(launch);
      ValueRange words = launch.getKernelOperands();
      auto flags = launch->getAttrOfType<IntegerAttr>(cuda::kLaunchFlagsAttr);
      b.callRuntime(cuda::kEnqueueSymbol,
                    {entry.getArgument(0), LLVM::AddressOfOp::create(b, name),
                     launch.getGridSizeX(), launch.getBlockSizeX(),
                     launch.getDynamicSharedMemorySize(),
                     b.constant(b.getI32Type(), flags ? flags.getInt() : 0),
                     b.storeWords(words), b.index(std::ssize(words)).value});
      launch.erase();
    }
  }
};
} // namespace
