//===- Pipelines.cpp - The named pipelines --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Pipelines/Pipelines.h"

#include "qkit/Conversion/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace qkit;

void qkit::buildPreparePipeline(OpPassManager &pm) {
  OpPassManager &model = pm.nest<FuncOp>();
  // Before any folding, since weights have estimators too.
  model.addPass(createRemoveEstimatorsPass());
  // Weights and biases must be constants, or dequantized ones, to be folded
  // into.
  model.addPass(createFoldConstantsPass({.keepQuantized = true}));
  model.addPass(createSimplifyMovesPass());
  // For the constants that a broadcast had hidden.
  model.addPass(createFoldConstantsPass({.keepQuantized = true}));
  model.addPass(createRaiseIdiomsPass());
  model.addPass(createFoldBatchNormPass());
  model.addPass(createFuseTablesPass());
  // Before the layout, which cannot reorder the columns of dequantized weights.
  model.addPass(createAbsorbQDQPass({.keepBiases = true}));
  // Moves that had roundings between them have now met.
  model.addPass(createSimplifyMovesPass());
  // After absorbing, since a product of codes keeps its roundings.
  model.addPass(createRaiseAttentionPass());
  model.addPass(createLayoutPass());
  model.addPass(createFoldConstantsPass({.keepQuantized = true}));
  model.addPass(createNameStepsPass());
}

static void packTables(OpPassManager &model,
                       const QuantizeTablesPassOptions &options) {
  model.addPass(createQuantizeTablesPass(options));
  model.addPass(createFuseTablesPass());
}

void qkit::buildDataFreePipeline(OpPassManager &pm,
                                 const QuantizeOptions &options) {
  if (options.tables && !options.hasNarrowTables())
    packTables(pm.nest<FuncOp>(), *options.tables);
  buildPackingPipeline(pm, options);
}

void qkit::buildPackingPipeline(OpPassManager &pm,
                                const QuantizeOptions &options) {
  OpPassManager &model = pm.nest<FuncOp>();
  if (options.hasNarrowTables())
    packTables(model, *options.tables);
  // Before equalization, which would give a filter's weights many magnitudes.
  model.addPass(createPackBinaryPass(options.binary));
  model.addPass(createFoldThresholdsPass());
  model.addPass(createNameStepsPass());
}

void qkit::buildEqualizingPipeline(OpPassManager &pm,
                                   const QuantizeOptions &options) {
  OpPassManager &model = pm.nest<FuncOp>();
  model.addPass(createScaleTokensPass(
      {options.quantize.include, options.quantize.exclude}));
  // Weights with a scale for each channel are level already. Those without
  // could not take the factors that would level the activations.
  if (options.equalize)
    model.addPass(options.quantize.perChannel ? createSmoothPass()
                                              : createEqualizePass());
  model.addPass(createNameStepsPass());
}

void qkit::buildExpansionPipeline(OpPassManager &pm) {
  OpPassManager &model = pm.nest<FuncOp>();
  model.addPass(createExpandAttentionPass());
  model.addPass(createLayoutPass());
  model.addPass(createNameStepsPass());
}

void qkit::buildRoundingPipeline(OpPassManager &pm,
                                 const QuantizeOptions &options) {
  OpPassManager &model = pm.nest<FuncOp>();
  if (options.tables && !options.hasNarrowTables())
    packTables(model, *options.tables);
  model.addPass(createRotateHeadsPass());

  // The best range depends on the number of bits.
  model.addPass(createPromotePass(options.promote));
  model.addPass(createClipRangesPass(
      {.method = options.clip, .symmetric = options.quantize.powerOfTwo}));
  model.addPass(createQuantizePass(options.quantize));
}

void qkit::buildIntegerPipeline(OpPassManager &pm) {
  OpPassManager &model = pm.nest<FuncOp>();
  model.addPass(createApproximateGeluPass());
  model.addPass(createFoldConstantsPass({.keepQuantized = true}));
  model.addPass(createAbsorbQDQPass());
  // For the limits of a minimum, which absorbing has quantized.
  model.addPass(createFoldConstantsPass({.keepQuantized = true}));
  model.addPass(createNameStepsPass());
}

void qkit::buildKernelPipeline(OpPassManager &pm,
                               const CompileOptions &options) {
  OpPassManager &model = pm.nest<FuncOp>();
  model.addPass(
      createSpecializeShapesPass({.shapes = llvm::to_vector(options.shapes),
                                  .fixLengths = options.fixLengths}));
  model.addPass(createUnpackWeightsPass({.target = options.target}));

  // A graph that was written by hand has not been prepared.
  model.addPass(createFoldConstantsPass());
  model.addPass(createCanonicalizerPass());
  // Exporters compute the mask again for each layer.
  model.addPass(createCSEPass());
  model.addPass(createHoistSlicesPass());
  model.addPass(createExpandAttentionPass());
  model.addPass(createLayoutPass({.reorderColumns = false}));
  model.addPass(createUnsignActivationsPass());
  model.addPass(createFoldConstantsPass());
  model.addPass(createMergeProjectionsPass());
  model.addPass(createFormLutsPass());
  model.addPass(createFusePass());
  model.addPass(createSchedulePass({.target = options.target,
                                    .batch = options.batch,
                                    .ranks = llvm::to_vector(options.ranks)}));
  model.addPass(createSkipPaddingPass());
  if (options.streamRows)
    model.addPass(createStreamRowsPass());
  model.addPass(createPlanMemoryPass());
}

static void simplifyKernels(OpPassManager &pm, StringRef target) {
  pm.addPass(createLowerDotPass({.target = target.str()}));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

static void convertToLLVMDialect(OpPassManager &pm) {
  pm.addPass(createConvertVectorToLLVMPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createArithToLLVMConversionPass());
  pm.addPass(createConvertFuncToLLVMPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createUBToLLVMConversionPass());
}

void qkit::buildLoweringPipeline(OpPassManager &pm,
                                 const CompileOptions &options) {
  pm.addPass(createConvertQkitToCPUPass());
  simplifyKernels(pm, options.target);
  convertToLLVMDialect(pm);
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void qkit::buildGpuPipeline(OpPassManager &pm) {
  pm.addPass(createConvertQkitToGPUPass());
  simplifyKernels(pm, "cuda");
  // Before the folding, whose terms are less aligned than their sum.
  pm.addPass(createInferAlignmentPass());
  pm.addPass(createLoopInvariantCodeMotionPass());
  pm.addPass(createFoldAddressesPass());
  pm.addPass(createCSEPass());
  pm.addPass(createLoopInvariantCodeMotionPass());
}

void qkit::buildPtxPipeline(OpPassManager &pm) {
  pm.addPass(createLowerLaunchesPass());
  convertToLLVMDialect(pm);
  pm.addPass(createConvertNVVMToLLVMPass());
  pm.addPass(createLowerGpuOpsPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  pm.addPass(createEmitPtxPass());
}

void qkit::registerModelDialects(DialectRegistry &registry) {
  registry.insert<QkitDialect, func::FuncDialect, quant::QuantDialect>();
}

namespace {
struct PtxOptions : PassPipelineOptions<PtxOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The GPU target's name"),
                             llvm::cl::init("cuda")};
  ListOption<std::string> shapes{
      *this, "shapes",
      llvm::cl::desc("One shape for each input, such as 8x3x224x224")};
  Option<int64_t> batch{*this, "batch",
                        llvm::cl::desc("The batch size to expect"),
                        llvm::cl::init(1)};
};
} // namespace

void qkit::registerPassesAndPipelines() {
  registerQkitTransformsPasses();
  registerQkitConversionPasses();
  PassPipelineRegistration<>("qkit-prepare",
                             "Fold an imported graph, and convert it to NHWC",
                             buildPreparePipeline);
  PassPipelineRegistration<>(
      "qkit-to-int8", "Quantize a graph with statistics, by default options",
      [](OpPassManager &pm) {
        buildPackingPipeline(pm, {});
        buildEqualizingPipeline(pm, {});
        buildRoundingPipeline(pm, {});
        buildIntegerPipeline(pm);
      });
  PassPipelineRegistration<CompileOptions>(
      "qkit-to-kernels", "Fuse and schedule a graph, and plan its memory",
      buildKernelPipeline);
  PassPipelineRegistration<CompileOptions>(
      "qkit-kernels-to-llvm", "Lower planned kernels to the LLVM dialect",
      buildLoweringPipeline);
  PassPipelineRegistration<CompileOptions>(
      "qkit-to-llvm", "Lower a graph to the LLVM dialect",
      [](OpPassManager &pm, const CompileOptions &options) {
        buildKernelPipeline(pm, options);
        buildLoweringPipeline(pm, options);
      });
  PassPipelineRegistration<>(
      "qkit-kernels-to-gpu",
      "Lower planned kernels to the gpu and nvvm dialects", buildGpuPipeline);
  PassPipelineRegistration<>("qkit-gpu-to-ptx", "Lower those dialects to PTX",
                             buildPtxPipeline);
  PassPipelineRegistration<PtxOptions>(
      "qkit-to-ptx", "Lower a graph to PTX",
      [](OpPassManager &pm, const PtxOptions &given) {
        CompileOptions options;
        options.shapes = llvm::to_vector(given.shapes);
        options.batch = given.batch.getValue();
        options.target = given.target.getValue();
        buildKernelPipeline(pm, options);
        buildGpuPipeline(pm);
        buildPtxPipeline(pm);
      });
}
