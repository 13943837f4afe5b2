//===- Pipelines.h - The named pipelines ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_PIPELINES_PIPELINES_H
#define QKIT_PIPELINES_PIPELINES_H

#include "qkit/Dialect/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace qkit {

/// The options of the passes of these names.
struct QuantizeOptions {
  bool equalize = true;
  PromotePassOptions promote;
  ClipMethod clip = ClipMethod::Auto;
  QuantizePassOptions quantize;
  /// Without these, tables stay in float.
  std::optional<QuantizeTablesPassOptions> tables = QuantizeTablesPassOptions();
  PackBinaryPassOptions binary;

  /// Whoever asks for 4 or 2 bits has accepted their error. Such tables are
  /// packed first, while those of 8 are roundings like any other.
  bool hasNarrowTables() const { return tables && tables->bits < 8; }
};

struct CompileOptions : mlir::PassPipelineOptions<CompileOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target's name"),
                             llvm::cl::init("cpu")};
  ListOption<std::string> shapes{
      *this, "shapes",
      llvm::cl::desc("One shape for each input, such as 8x3x224x224")};
  Option<bool> fixLengths{
      *this, "fix-lengths",
      llvm::cl::desc("Compile for just those shapes, but for their batch")};
  Option<int64_t> batch{*this, "batch",
                        llvm::cl::desc("For a GPU, the batch size to expect"),
                        llvm::cl::init(1)};
  ListOption<unsigned> ranks{
      *this, "ranks",
      llvm::cl::desc("For a GPU, which schedule each layer takes")};
  Option<bool> streamRows{*this, "stream-rows",
                          llvm::cl::desc("Fuse kernels through rings of rows"),
                          llvm::cl::init(true)};
};

/// `qkit-prepare`: from an imported graph to the one that is calibrated or
/// saved.
void buildPreparePipeline(mlir::OpPassManager &pm);

/// Takes attention apart, for its products to get static scales.
void buildExpansionPipeline(mlir::OpPassManager &pm);

/// Packs all that needs no data: tables and binary layers.
void buildDataFreePipeline(mlir::OpPassManager &pm,
                           const QuantizeOptions &options);

/// The four stages of `qkit-to-int8`, from a prepared graph with statistics to
/// an integer one. Between them, the quantizer may run the model to refine it.
void buildPackingPipeline(mlir::OpPassManager &pm,
                          const QuantizeOptions &options);
void buildEqualizingPipeline(mlir::OpPassManager &pm,
                             const QuantizeOptions &options);
void buildRoundingPipeline(mlir::OpPassManager &pm,
                           const QuantizeOptions &options);
void buildIntegerPipeline(mlir::OpPassManager &pm);

/// `qkit-to-kernels`: from any graph to scheduled kernels in planned memory.
void buildKernelPipeline(mlir::OpPassManager &pm,
                         const CompileOptions &options);

/// `qkit-kernels-to-llvm`: from those kernels to the LLVM dialect.
void buildLoweringPipeline(mlir::OpPassManager &pm,
                           const CompileOptions &options);

/// `qkit-kernels-to-gpu`: from kernels for `cuda` to the `gpu` and `nvvm`
/// dialects.
void buildGpuPipeline(mlir::OpPassManager &pm);

/// `qkit-gpu-to-ptx`: from those to PTX, and a host entry in the LLVM dialect.
void buildPtxPipeline(mlir::OpPassManager &pm);

/// Registers the dialects that models are written in. Passes load the others.
void registerModelDialects(mlir::DialectRegistry &registry);

/// Registers qkit's passes and pipelines by name, as well as `qkit-to-llvm`
/// and `qkit-to-ptx`, which go all the way from a graph.
void registerPassesAndPipelines();

} // namespace qkit

#endif // QKIT_PIPELINES_PIPELINES_H
