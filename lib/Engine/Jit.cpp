//===- Jit.cpp - Links an object into this process ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Jit.h"

#include "MachineCode.h"

#include "qkit/Numerics/Tensor.h"
#include "qkit/Runtime/Abi.h"
#include "qkit/Runtime/Cuda/Abi.h"
#include "qkit/Support/Interruption.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/TargetParser/Host.h"

#include <cmath>

using namespace qkit;
namespace orc = llvm::orc;

static thread_local llvm::function_ref<void(int64_t)> listener;

StepListener::StepListener(llvm::function_ref<void(int64_t)> listen)
    : outer(std::exchange(listener, listen)) {}

StepListener::~StepListener() { listener = outer; }

/// An interrupted run goes on to its end, but does no more work.
static void launchUnlessInterrupted(RunContext *context, int64_t step,
                                    KernelFunction kernel,
                                    void *const *arguments, int64_t taskCount) {
  if (isInterrupted())
    return;
  if (listener)
    listener(step);
  qkitLaunch(context, step, kernel, arguments, taskCount);
}

Expected<LoadedObject>
qkit::loadObject(std::unique_ptr<llvm::MemoryBuffer> object) {
  auto created = orc::LLJITBuilder()
                     .setJITTargetMachineBuilder(describeMachine(
                         llvm::Triple(llvm::sys::getProcessTriple())))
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
  provide(kLaunchSymbol, launchUnlessInterrupted);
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
