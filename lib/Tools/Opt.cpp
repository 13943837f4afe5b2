//===- Opt.cpp - Runs passes on MLIR text ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Quantizer/Passes.h"
#include "qkit/Support/Files.h"
#include "qkit/Tools/Tools.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace qkit;

/// MLIR's own driver empties its output first, and deletes it if a pass fails.
static int optimizeIntoFile(const std::string &input, const std::string &output,
                            DialectRegistry &registry) {
  auto finish = [](llvm::Error error) {
    return finishCommand("qkit-opt", std::move(error));
  };
  if (llvm::Error error =
          checkOutputPaths(output, input == "-" ? "/dev/stdin" : input))
    return finish(std::move(error));
  auto source = llvm::MemoryBuffer::getFileOrSTDIN(input);
  if (!source)
    return finish(makeError("cannot read '{0}': {1}", input,
                            source.getError().message()));
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (failed(MlirOptMain(stream, std::move(*source), registry,
                         MlirOptMainConfig::createFromCLOptions())))
    return 1;
  return finish(writeFiles({{output, text}}));
}

void qkit::registerToolDialects(DialectRegistry &registry) {
  registerModelDialects(registry);
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, gpu::GPUDialect,
                  linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
                  NVVM::NVVMDialect, scf::SCFDialect, tensor::TensorDialect,
                  vector::VectorDialect>();
  registerTosaDialects(registry);
  registerGpuInterfaces(registry);
}

int qkit::runOpt(int argc, char **argv) {
  DialectRegistry registry;
  registerToolDialects(registry);
  registerPassesAndPipelines();
  registerQuantizerPasses();
  registerCanonicalizerPass();
  registerCSEPass();
  return runWithinLimits([&] {
    auto [input, output] = registerAndParseCLIOptions(
        argc, argv, "qkit's optimizer driver\n", registry);
    bool isStream = output == "-";
    if (!isStream)
      std::ignore = llvm::sys::fs::is_other(output, isStream);
    return isStream ? asMainReturnCode(
                          MlirOptMain(argc, argv, input, output, registry))
                    : optimizeIntoFile(input, output, registry);
  });
}
