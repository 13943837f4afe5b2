//===- Opt.cpp - Runs passes on MLIR text ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Command.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Tools/Tools.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

int qkit::runOpt(int argc, char **argv) {
  DialectRegistry registry;
  registerModelDialects(registry);
  registry.insert<arith::ArithDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect,
                  vector::VectorDialect>();
  registerGpuInterfaces(registry);
  registerPassesAndPipelines();
  registerCanonicalizerPass();
  registerCSEPass();
  return runWithinMemory([&] {
    return asMainReturnCode(
        MlirOptMain(argc, argv, "qkit's optimizer driver\n", registry));
  });
}
