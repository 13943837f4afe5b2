//===- MachineCode.cpp - From the LLVM dialect to running code ------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "MachineCode.h"

#include "qkit/Numerics/Tensor.h"
#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/Cuda/Abi.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <cmath>

using namespace qkit;
namespace orc = llvm::orc;

/// The target's features alone decide the code, never the model of this CPU.
static orc::JITTargetMachineBuilder describeMachine(StringRef features) {
  [[maybe_unused]] static bool failed =
      llvm::InitializeNativeTarget() ||
      llvm::InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder machine{
      llvm::Triple(llvm::sys::getProcessTriple())};
  machine.setFeatures(features)
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small)
      .setCodeGenOptLevel(llvm::CodeGenOptLevel::Default);
  return machine;
}

Expected<std::unique_ptr<llvm::MemoryBuffer>>
qkit::emitObject(ModuleOp module, StringRef features) {
  auto machine = describeMachine(features).createTargetMachine();
  if (!machine)
    return machine.takeError();

  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      mlir::translateModuleToLLVMIR(module, context);
  if (!code)
    return makeError("cannot translate the model to LLVM IR");
  code->setTargetTriple((*machine)->getTargetTriple());
  code->setDataLayout((*machine)->createDataLayout());
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();

  // The emitters have tiled, unrolled and vectorized, so LLVM's optimizer would
  // only cost time, or reassociate sums out of their registers.
  return orc::SimpleCompiler(**machine)(*code);
}

Expected<LoadedObject>
qkit::loadObject(std::unique_ptr<llvm::MemoryBuffer> object) {
  auto created = orc::LLJITBuilder()
                     .setJITTargetMachineBuilder(describeMachine(""))
                     .setPlatformSetUp(orc::setUpInactivePlatform)
                     .setLinkProcessSymbolsByDefault(false)
                     .create();
  if (!created)
    return created.takeError();
  std::shared_ptr<orc::LLJIT> jit = std::move(*created);

  orc::SymbolMap runtime;
  auto provide = [&](StringRef name, auto *function) {
    runtime[jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                           llvm::JITSymbolFlags::Exported};
  };
  provide(kLaunchSymbol, qkitLaunch);
  provide(kReportSymbol, qkitReport);
  provide(kLocateBagsSymbol, qkitLocateBags);
  provide(cuda::kBeginStepSymbol, cuda::qkitCudaBeginStep);
  provide(cuda::kEnqueueSymbol, cuda::qkitCudaEnqueue);
  provide(cuda::kReserveSymbol, cuda::qkitCudaReserve);
  provide(cuda::kReserveFaultsSymbol, cuda::qkitCudaReserveFaults);
  // IEEE 754 defines every bit of these. Only `generic` has no such
  // instructions.
  provide("fmaf", std::fmaf);
  provide("__extendhfsf2", +[](Half value) { return float{value}; });
  provide(
      "__truncsfhf2", +[](float value) { return static_cast<Half>(value); });
  if (llvm::Error error = jit->getMainJITDylib().define(
          orc::absoluteSymbols(std::move(runtime))))
    return error;
  if (llvm::Error error = jit->addObjectFile(std::move(object)))
    return error;
  Expected<orc::ExecutorAddr> entry = jit->lookup(kEntrySymbol);
  if (!entry)
    return entry.takeError();
  return LoadedObject{*entry, jit};
}
