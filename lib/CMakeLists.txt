# Each library uses only those above it.

find_package(Threads REQUIRED)
set(core
  Runtime/Core/Abi.cpp
  Runtime/Core/Bags.cpp
  Runtime/Core/Host.cpp
  Runtime/Core/Quota.cpp
  Runtime/Core/ThreadPool.cpp)
set(c_api Runtime/Core/CApi.cpp Runtime/Core/CChecks.cpp Runtime/Core/CState.cpp)
set(library_core ${c_api} Runtime/Core/Halves.cpp)
set(cuda_core Runtime/Core/CChecks.cpp Runtime/Core/CudaApi.cpp Runtime/Core/Gpu.cpp)
set_source_files_properties(${core} ${library_core} ${cuda_core}
  PROPERTIES COMPILE_OPTIONS -ffreestanding)
add_qkit_library(QkitRuntime
  ${core}
  Runtime/Core/Gpu.cpp
  Runtime/Cuda/Device.cpp
  Runtime/Cuda/Executor.cpp
  Runtime/Cuda/LaunchGraph.cpp
  Runtime/Cuda/Recording.cpp
  Runtime/FaultText.cpp
  Runtime/Memory.cpp
  Runtime/SharedPool.cpp
  LINK Threads::Threads ${CMAKE_DL_LIBS})
if(QKIT_SANITIZERS)
  # That check reads the bytes before a callee, and generated code may start a mapping. It also
  # compares types, and the CUDA driver is declared by its ABI alone.
  target_compile_options(QkitRuntime PRIVATE -fno-sanitize=function)
endif()

# Only compiled libraries run these. This build of them is for warnings and clang-tidy.
add_library(QkitCApi OBJECT ${library_core} Runtime/Core/CudaApi.cpp)

add_qkit_library(QkitSupport
  Support/Files.cpp
  Support/Interruption.cpp
  Support/Text.cpp
  LINK QkitLLVM)

add_qkit_library(QkitNumerics
  Numerics/ClipByEntropy.cpp
  Numerics/ClipByError.cpp
  Numerics/Clipping.cpp
  Numerics/Deviation.cpp
  Numerics/ErrorFeedback.cpp
  Numerics/Histogram.cpp
  Numerics/InputSample.cpp
  Numerics/Levelling.cpp
  Numerics/MappedFile.cpp
  Numerics/ModelFile.cpp
  Numerics/PackedWeights.cpp
  Numerics/Parameters.cpp
  Numerics/Quantization.cpp
  Numerics/Reductions.cpp
  Numerics/Rows.cpp
  Numerics/Size.cpp
  Numerics/Statistics.cpp
  Numerics/StatisticsFile.cpp
  Numerics/TableFile.cpp
  Numerics/Tensor.cpp
  Numerics/WeightGrid.cpp
  LINK QkitRuntime QkitSupport)

add_qkit_library(QkitSchedule
  Schedule/Algorithm.cpp
  Schedule/Bits.cpp
  Schedule/CostModel.cpp
  Schedule/GpuCostModel.cpp
  Schedule/Groups.cpp
  Schedule/Layer.cpp
  Schedule/MemoryPlan.cpp
  Schedule/MmaWeights.cpp
  Schedule/Packing.cpp
  Schedule/Padding.cpp
  Schedule/Schedule.cpp
  Schedule/ShortSums.cpp
  Schedule/Strips.cpp
  Schedule/TapGroups.cpp
  Schedule/Target.cpp
  Schedule/TaskGrid.cpp
  Schedule/TensorCores.cpp
  Schedule/Winograd.cpp
  LINK QkitNumerics)

add_qkit_library(QkitIR MLIR
  Dialect/IR/Annotations.cpp
  Dialect/IR/AxisOps.cpp
  Dialect/IR/BinaryOps.cpp
  Dialect/IR/ConstantOp.cpp
  Dialect/IR/Control.cpp
  Dialect/IR/ControlOps.cpp
  Dialect/IR/DataOps.cpp
  Dialect/IR/Extents.cpp
  Dialect/IR/IndexingOps.cpp
  Dialect/IR/KernelOps.cpp
  Dialect/IR/LayerOps.cpp
  Dialect/IR/MathOps.cpp
  Dialect/IR/ModelFunction.cpp
  Dialect/IR/Origin.cpp
  Dialect/IR/PackedOps.cpp
  Dialect/IR/PointwiseOps.cpp
  Dialect/IR/QkitAttrs.cpp
  Dialect/IR/QkitDialect.cpp
  Dialect/IR/QkitOps.cpp
  Dialect/IR/QkitTypes.cpp
  Dialect/IR/RankingOps.cpp
  Dialect/IR/RecurrentOps.cpp
  Dialect/IR/ResizeOp.cpp
  Dialect/IR/SizeAnalysis.cpp
  Dialect/IR/SizeOps.cpp
  Dialect/IR/TableOps.cpp
  Dialect/IR/TransformerOps.cpp
  LINK QkitSchedule)

add_qkit_library(QkitReference MLIR
  Reference/Axes.cpp
  Reference/Binary.cpp
  Reference/Indexing.cpp
  Reference/Interpreter.cpp
  Reference/Layers.cpp
  Reference/Math.cpp
  Reference/Packed.cpp
  Reference/Ranking.cpp
  Reference/Recurrence.cpp
  Reference/Resize.cpp
  Reference/Tables.cpp
  Reference/Transformers.cpp
  LINK QkitIR)

add_qkit_library(QkitTransforms MLIR
  Dialect/Transforms/AbsorbQDQ.cpp
  Dialect/Transforms/ApproximateGelu.cpp
  Dialect/Transforms/Binarize.cpp
  Dialect/Transforms/Caches.cpp
  Dialect/Transforms/ChannelRescaler.cpp
  Dialect/Transforms/ClipRanges.cpp
  Dialect/Transforms/ComposeMoves.cpp
  Dialect/Transforms/DescribeLayer.cpp
  Dialect/Transforms/Equalize.cpp
  Dialect/Transforms/ExpandAttention.cpp
  Dialect/Transforms/FloatLayers.cpp
  Dialect/Transforms/FoldBatchNorm.cpp
  Dialect/Transforms/FoldConstants.cpp
  Dialect/Transforms/FoldGathers.cpp
  Dialect/Transforms/Folding.cpp
  Dialect/Transforms/FoldPads.cpp
  Dialect/Transforms/FoldThresholds.cpp
  Dialect/Transforms/FormBags.cpp
  Dialect/Transforms/FormLuts.cpp
  Dialect/Transforms/FormNormalize.cpp
  Dialect/Transforms/FormSignCodes.cpp
  Dialect/Transforms/FormSteps.cpp
  Dialect/Transforms/Fuse.cpp
  Dialect/Transforms/FuseTables.cpp
  Dialect/Transforms/HoistSlices.cpp
  Dialect/Transforms/ImportPasses.cpp
  Dialect/Transforms/KernelAnalysis.cpp
  Dialect/Transforms/KernelGroups.cpp
  Dialect/Transforms/KernelSizes.cpp
  Dialect/Transforms/KeyLengths.cpp
  Dialect/Transforms/KnownElements.cpp
  Dialect/Transforms/Layout.cpp
  Dialect/Transforms/MergeProjections.cpp
  Dialect/Transforms/MonotonicChain.cpp
  Dialect/Transforms/MoveCodes.cpp
  Dialect/Transforms/NameSteps.cpp
  Dialect/Transforms/OpFilter.cpp
  Dialect/Transforms/OutlineStages.cpp
  Dialect/Transforms/PackBinary.cpp
  Dialect/Transforms/PackedLayers.cpp
  Dialect/Transforms/PlanMemory.cpp
  Dialect/Transforms/Promote.cpp
  Dialect/Transforms/Quantize.cpp
  Dialect/Transforms/QuantizeTables.cpp
  Dialect/Transforms/RaiseAttention.cpp
  Dialect/Transforms/RaiseLoops.cpp
  Dialect/Transforms/RemoveEstimators.cpp
  Dialect/Transforms/Reshapes.cpp
  Dialect/Transforms/ScaleTokens.cpp
  Dialect/Transforms/Schedule.cpp
  Dialect/Transforms/SimplifySegments.cpp
  Dialect/Transforms/SinkBroadcasts.cpp
  Dialect/Transforms/SinkReshapes.cpp
  Dialect/Transforms/SkipPadding.cpp
  Dialect/Transforms/Smooth.cpp
  Dialect/Transforms/SpecializeShapes.cpp
  Dialect/Transforms/StreamRows.cpp
  Dialect/Transforms/Tokens.cpp
  Dialect/Transforms/UnsignActivations.cpp
  Dialect/Transforms/VerifyKernels.cpp
  LINK QkitReference)

add_qkit_library(QkitConversion MLIR
  Conversion/Kernels/Attention.cpp
  Conversion/Kernels/AttentionKeys.cpp
  Conversion/Kernels/AttentionTile.cpp
  Conversion/Kernels/BagReader.cpp
  Conversion/Kernels/Casts.cpp
  Conversion/Kernels/CodeBuilder.cpp
  Conversion/Kernels/Codes.cpp
  Conversion/Kernels/Elements.cpp
  Conversion/Kernels/EmitBatchMatMul.cpp
  Conversion/Kernels/EmitBinarize.cpp
  Conversion/Kernels/EmitIndexing.cpp
  Conversion/Kernels/EmitLayer.cpp
  Conversion/Kernels/EmitMap.cpp
  Conversion/Kernels/EmitPacked.cpp
  Conversion/Kernels/EmitPool.cpp
  Conversion/Kernels/EmitRanking.cpp
  Conversion/Kernels/EmitRecurrence.cpp
  Conversion/Kernels/EmitResize.cpp
  Conversion/Kernels/EmitRows.cpp
  Conversion/Kernels/EmitSelection.cpp
  Conversion/Kernels/EmitSizes.cpp
  Conversion/Kernels/EmitUnpacking.cpp
  Conversion/Kernels/Emitters.cpp
  Conversion/Kernels/Epilogue.cpp
  Conversion/Kernels/Frame.cpp
  Conversion/Kernels/Index.cpp
  Conversion/Kernels/KernelContext.cpp
  Conversion/Kernels/LayerResults.cpp
  Conversion/Kernels/Math.cpp
  Conversion/Kernels/ModelEmitter.cpp
  Conversion/Kernels/PackedCodes.cpp
  Conversion/Kernels/PackedOperands.cpp
  Conversion/Kernels/PackedScales.cpp
  Conversion/Kernels/PanelPrefetch.cpp
  Conversion/Kernels/PanelTile.cpp
  Conversion/Kernels/ProductPacker.cpp
  Conversion/Kernels/ProductTile.cpp
  Conversion/Kernels/RoundedRows.cpp
  Conversion/Kernels/Row.cpp
  Conversion/Kernels/RowPacker.cpp
  Conversion/Kernels/RowReader.cpp
  Conversion/Kernels/ShortSumsTile.cpp
  Conversion/Kernels/TapGroupsTile.cpp
  Conversion/Kernels/Tile.cpp
  Conversion/Kernels/TileStep.cpp
  Conversion/Kernels/UnpaddedTaps.cpp
  Conversion/Kernels/VerifyPlan.cpp
  Conversion/Kernels/View.cpp
  Conversion/Kernels/WeightsBlob.cpp
  Conversion/Kernels/WindowWalk.cpp
  Conversion/LowerDot.cpp
  Conversion/LowerTiles.cpp
  Conversion/PackCodes.cpp
  Conversion/QkitToCPU/CpuKernel.cpp
  Conversion/QkitToCPU/EmitBags.cpp
  Conversion/QkitToCPU/EmitBands.cpp
  Conversion/QkitToCPU/EmitChain.cpp
  Conversion/QkitToCPU/EmitPacking.cpp
  Conversion/QkitToCPU/EmitTiles.cpp
  Conversion/QkitToCPU/EmitTranspose.cpp
  Conversion/QkitToCPU/EmitWinograd.cpp
  Conversion/QkitToCPU/QkitToCPU.cpp
  Conversion/QkitToCPU/SplitWords.cpp
  Conversion/QkitToCPU/StripWalk.cpp
  Conversion/QkitToGPU/AttentionFragments.cpp
  Conversion/QkitToGPU/EmitAttention.cpp
  Conversion/QkitToGPU/EmitBagLocator.cpp
  Conversion/QkitToGPU/EmitBlockProducts.cpp
  Conversion/QkitToGPU/EmitProducts.cpp
  Conversion/QkitToGPU/EmitPtx.cpp
  Conversion/QkitToGPU/EmitTables.cpp
  Conversion/QkitToGPU/EmitTensorCores.cpp
  Conversion/QkitToGPU/EmitThreadTaps.cpp
  Conversion/QkitToGPU/EmitTranspose.cpp
  Conversion/QkitToGPU/EmitWarpRows.cpp
  Conversion/QkitToGPU/EngineCopier.cpp
  Conversion/QkitToGPU/FoldAddresses.cpp
  Conversion/QkitToGPU/GpuFunction.cpp
  Conversion/QkitToGPU/GpuKernel.cpp
  Conversion/QkitToGPU/InferAlignment.cpp
  Conversion/QkitToGPU/LoadByProducer.cpp
  Conversion/QkitToGPU/LoadInLockstep.cpp
  Conversion/QkitToGPU/LowerGpuOps.cpp
  Conversion/QkitToGPU/LowerLaunches.cpp
  Conversion/QkitToGPU/MatrixTile.cpp
  Conversion/QkitToGPU/ProductTasks.cpp
  Conversion/QkitToGPU/QkitToGPU.cpp
  Conversion/QkitToGPU/RoundedHead.cpp
  Conversion/QkitToGPU/RowChain.cpp
  Conversion/QkitToGPU/StageLoader.cpp
  Conversion/QkitToGPU/ThreadCopier.cpp
  Conversion/QkitToGPU/TileResults.cpp
  Conversion/QkitToGPU/Warp.cpp
  Conversion/QkitToGPU/WarpProduct.cpp
  Conversion/QkitToGPU/WarpRow.cpp
  Conversion/QkitToGPU/WarpTile.cpp
  Conversion/QkitToGPU/WarpgroupTile.cpp
  Conversion/QkitToLinalg/Attention.cpp
  Conversion/QkitToLinalg/Binary.cpp
  Conversion/QkitToLinalg/Casts.cpp
  Conversion/QkitToLinalg/Layers.cpp
  Conversion/QkitToLinalg/Math.cpp
  Conversion/QkitToLinalg/Moves.cpp
  Conversion/QkitToLinalg/Packed.cpp
  Conversion/QkitToLinalg/Pointwise.cpp
  Conversion/QkitToLinalg/QkitToLinalg.cpp
  Conversion/QkitToLinalg/Rows.cpp
  Conversion/QkitToLinalg/Scalar.cpp
  Conversion/QkitToLinalg/Sequences.cpp
  Conversion/QkitToLinalg/Tables.cpp
  Conversion/QkitToLinalg/TensorBuilder.cpp
  Conversion/TosaToQkit/Elementwise.cpp
  Conversion/TosaToQkit/GraphWriter.cpp
  Conversion/TosaToQkit/Layers.cpp
  Conversion/TosaToQkit/TosaToQkit.cpp
  LINK QkitTransforms)

add_qkit_library(QkitPipelines MLIR
  Pipelines/Pipelines.cpp
  LINK QkitConversion)

add_qkit_library(QkitEngine MLIR
  Engine/CHeader.cpp
  Engine/Compiler.cpp
  Engine/DiskCache.cpp
  Engine/Driver.cpp
  Engine/Excerpt.cpp
  Engine/GraphBuilder.cpp
  Engine/GraphRegions.cpp
  Engine/Jit.cpp
  Engine/Library.cpp
  Engine/LibraryModel.cpp
  Engine/MachineCode.cpp
  Engine/Model.cpp
  Engine/ModelIR.cpp
  Engine/Nesting.cpp
  Engine/Positions.cpp
  Engine/Program.cpp
  Engine/Session.cpp
  Engine/Signature.cpp
  Engine/Stages.cpp
  Engine/State.cpp
  Engine/Summary.cpp
  Engine/Tuner.cpp
  Engine/Upgrade.cpp
  Engine/WeightPool.cpp
  LINK QkitPipelines)
foreach(header CApi CTypes CudaApi)
  qkit_embed_file(QkitEngine ${header} ${PROJECT_SOURCE_DIR}/include/qkit/Runtime/${header}.h)
endforeach()
qkit_embed_bitcode(QkitEngine CudaX86 x86_64 ${cuda_core})
qkit_embed_bitcode(QkitEngine CudaArm aarch64 ${cuda_core})
qkit_embed_bitcode(QkitEngine CoreX86 x86_64 ${core} ${library_core})
qkit_embed_bitcode(QkitEngine CoreArm aarch64 ${core} ${c_api})

add_qkit_library(QkitQuantizer MLIR
  Quantizer/Budget.cpp
  Quantizer/Calibrator.cpp
  Quantizer/Comparison.cpp
  Quantizer/Evaluation.cpp
  Quantizer/Evaluator.cpp
  Quantizer/LayerCost.cpp
  Quantizer/Keywords.cpp
  Quantizer/Layerwise.cpp
  Quantizer/Passes.cpp
  Quantizer/Patches.cpp
  Quantizer/PrecisionPlan.cpp
  Quantizer/Promotion.cpp
  Quantizer/QdqModel.cpp
  Quantizer/Quantizer.cpp
  Quantizer/Refiner.cpp
  Quantizer/Samples.cpp
  Quantizer/Scores.cpp
  Quantizer/Sensitivity.cpp
  Quantizer/Sequences.cpp
  Quantizer/SiteRounder.cpp
  Quantizer/Sites.cpp
  Quantizer/StageCalibration.cpp
  Quantizer/StageComparison.cpp
  Quantizer/StageJudge.cpp
  Quantizer/StageQuantizer.cpp
  Quantizer/Sweep.cpp
  Quantizer/TiedTables.cpp
  Quantizer/TokenScales.cpp
  Quantizer/UnseenStages.cpp
  LINK QkitEngine)

add_qkit_library(QkitTools MLIR
  Tools/Command.cpp
  Tools/Compiler.cpp
  Tools/InputOptions.cpp
  Tools/Linking.cpp
  Tools/Npy.cpp
  Tools/Opt.cpp
  Tools/Profile.cpp
  Tools/Runner.cpp
  Tools/TensorIO.cpp
  Tools/Timing.cpp
  LINK QkitQuantizer)
