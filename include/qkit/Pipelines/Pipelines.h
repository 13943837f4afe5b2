//===- Pipelines.h - The named pipelines ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_PIPELINES_PIPELINES_H
#define QKIT_PIPELINES_PIPELINES_H

#include "qkit/Dialect/IR/MLIR.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace qkit {

struct QuantizeOptions : mlir::PassPipelineOptions<QuantizeOptions> {
  Option<bool> perChannel{
      *this, "per-channel",
      llvm::cl::desc("Give each output channel's weights their own scale"),
      llvm::cl::init(true)};
  ListOption<std::string> exclude{
      *this, "exclude",
      llvm::cl::desc(
          "Globs for the nodes, tensors or op types to keep in float")};
};

struct CompileOptions : mlir::PassPipelineOptions<CompileOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target's name"),
                             llvm::cl::init("cpu")};
  ListOption<std::string> shapes{
      *this, "shapes",
      llvm::cl::desc("One shape for each input, such as 8x3x224x224")};
};

/// `qkit-prepare`: from an imported graph to the one that is calibrated or
/// saved.
void buildPreparePipeline(mlir::OpPassManager &pm);

/// `qkit-to-int8`: from a prepared graph with statistics to a quantized one.
void buildQuantizePipeline(mlir::OpPassManager &pm,
                           const QuantizeOptions &options);

/// `qkit-to-kernels`: from any graph to scheduled kernels in planned memory.
void buildKernelPipeline(mlir::OpPassManager &pm,
                         const CompileOptions &options);

/// `qkit-kernels-to-llvm`: from those kernels to the LLVM dialect.
void buildLoweringPipeline(mlir::OpPassManager &pm,
                           const CompileOptions &options);

/// Registers the dialects that models are written in. Passes load the others.
void registerModelDialects(mlir::DialectRegistry &registry);

/// Registers qkit's passes and pipelines by name, as well as `qkit-to-llvm`,
/// which is the last two in turn.
void registerPassesAndPipelines();

} // namespace qkit

#endif // QKIT_PIPELINES_PIPELINES_H
