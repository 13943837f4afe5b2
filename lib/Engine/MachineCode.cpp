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
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/LegacyPassManager.h"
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

/// The emitters have tiled, unrolled and vectorized, so LLVM's optimizer would
/// only cost time. Its machine combiner is left out too: it regroups the chains
/// of additions in a tile, which takes the sums out of their registers.
static Expected<std::unique_ptr<llvm::MemoryBuffer>>
generateCode(llvm::TargetMachine &machine, llvm::Module &code) {
  llvm::SmallVector<char, 0> object;
  llvm::raw_svector_ostream stream(object);
  // The manager owns each pass that it is given.
  llvm::legacy::PassManager passes;
  llvm::TargetPassConfig *config = machine.createPassConfig(passes);
  auto *info = new llvm::MachineModuleInfoWrapperPass(&machine);
  config->disablePass(&llvm::MachineCombinerID);
  config->setDisableVerify(true);
  passes.add(config);
  passes.add(info);
  bool fails = config->addISelPasses();
  config->addMachinePasses();
  config->setInitialized();
  if (fails || machine.addAsmPrinter(passes, stream, nullptr,
                                     llvm::CodeGenFileType::ObjectFile,
                                     info->getMMI().getContext()))
    return makeError("LLVM cannot write objects for this host");
  passes.add(llvm::createFreeMachineFunctionPass());
  passes.run(code);
  return llvm::MemoryBuffer::getMemBufferCopy(stream.str());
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

  return generateCode(**machine, *code);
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
