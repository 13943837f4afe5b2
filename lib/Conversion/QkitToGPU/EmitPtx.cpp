//===- EmitPtx.cpp - From the NVVM dialect to PTX -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Conversion/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVM/NVVM/Target.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace qkit {
#define GEN_PASS_DEF_EMITPTXPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

void qkit::registerGpuInterfaces(DialectRegistry &registry) {
  NVVM::registerNVVMTargetInterfaceExternalModels(registry);
  gpu::registerOffloadingLLVMTranslationInterfaceExternalModels(registry);
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(NVVM::NVVMTargetAttr target) {
  [[maybe_unused]] static bool isReady = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();

    // Addresses in shared memory have 32 bits. LLVM has no other way to ask.
    llvm::cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "",
                                                                       "true");
    return true;
  }();
  llvm::Triple triple(target.getTriple());
  std::string unused;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, unused);
  if (!backEnd || !triple.isNVPTX())
    return nullptr;
  // Each float instruction then names its rounding, which also forbids the
  // driver's assembler to fuse it.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.getChip(), target.getFeatures(), options, std::nullopt));
}

/// Returns whether `function` is a float intrinsic that no instruction computes
/// exactly. LLVM would approximate it, or end the process.
static bool isInexact(const llvm::Function &function) {
  using namespace llvm::Intrinsic;
  return function.isIntrinsic() && !function.isTargetIntrinsic() &&
         function.getReturnType()->isFPOrFPVectorTy() &&
         !llvm::is_contained({llvm::Intrinsic::copysign, llvm::Intrinsic::fabs,
                              llvm::Intrinsic::fma, llvm::Intrinsic::sqrt,
                              maximum, minimum, vector_reduce_fmaximum,
                              vector_reduce_fminimum},
                             function.getIntrinsicID());
}

static LogicalResult replaceByPtx(gpu::GPUModuleOp module) {
  NVVM::NVVMTargetAttr target;
  if (ArrayAttr targets = module.getTargetsAttr(); targets && !targets.empty())
    target = dyn_cast<NVVM::NVVMTargetAttr>(targets[0]);
  std::unique_ptr<llvm::TargetMachine> machine =
      target ? createMachine(target) : nullptr;
  if (!machine)
    return module.emitOpError("expects an #nvvm.target");

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return failure();
  for (const llvm::Function &function : *code)
    if (isInexact(function))
      return module.emitOpError("has no exact instruction for ")
             << function.getName();
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());

  llvm::SmallString<0> ptx;
  {
    llvm::raw_svector_ostream stream(ptx);
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                     llvm::CodeGenFileType::AssemblyFile))
      return module.emitOpError("cannot be printed as PTX");
    passes.run(*code);
  }

  OpBuilder builder(module);
  Attribute object = gpu::ObjectAttr::get(
      target, gpu::CompilationTarget::Assembly, builder.getStringAttr(ptx));
  gpu::BinaryOp::create(builder, module.getLoc(), module.getName(),
                        /*offloadingHandler=*/nullptr, ArrayRef(object));
  module.erase();
  return success();
}

namespace {
struct EmitPtx : qkit::impl::EmitPtxPassBase<EmitPtx> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registerGPUDialectTranslation(registry);
    registerLLVMDialectTranslation(registry);
    registerNVVMDialectTranslation(registry);
    registerGpuInterfaces(registry);
  }

  void runOnOperation() override {
    for (auto module :
         llvm::make_early_inc_range(getOperation().getOps<gpu::GPUModuleOp>()))
      if (failed(replaceByPtx(module)))
        return signalPassFailure();
  }
};
} // namespace
