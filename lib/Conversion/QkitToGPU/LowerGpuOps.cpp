//===- LowerGpuOps.cpp - From the gpu dialect to NVVM ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Conversion/Passes.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"

namespace qkit {
#define GEN_PASS_DEF_LOWERGPUOPSPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;

namespace {
struct LowerGpuOps : qkit::impl::LowerGpuOpsPassBase<LowerGpuOps> {
  void runOnOperation() override {
    // The patterns forget which arguments are passed by value.
    DenseMap<StringAttr, SmallVector<std::pair<unsigned, Attribute>>> byValue;
    getOperation()->walk([&](gpu::GPUFuncOp kernel) {
      for (unsigned index = 0; index < kernel.getNumArguments(); ++index)
        if (Attribute type =
                kernel.getArgAttr(index, LLVM::LLVMDialect::getByValAttrName()))
          byValue[kernel.getNameAttr()].emplace_back(index, type);
    });

    LLVMTypeConverter types(&getContext());
    configureGpuToNVVMTypeConverter(types);
    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(types, patterns);

    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    target.addIllegalDialect<gpu::GPUDialect>();
    target.addLegalOp<gpu::GPUModuleOp>();
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      return signalPassFailure();

    getOperation()->walk([&](LLVM::LLVMFuncOp kernel) {
      for (auto [index, type] : byValue.lookup(kernel.getSymNameAttr())) {
        kernel.setArgAttr(index, LLVM::LLVMDialect::getByValAttrName(), type);
        // A tensor map must stay where the driver put it.
        kernel.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(),
                          UnitAttr::get(&getContext()));
      }
    });
  }
};
} // namespace
