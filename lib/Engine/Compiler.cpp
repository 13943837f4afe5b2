//===- Compiler.cpp - From a model to machine code ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Compiler.h"

#include "Lowering.h"
#include "MachineCode.h"

#include "qkit/Dialect/IR/ModelFunction.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/KernelGroups.h"
#include "qkit/Engine/Stages.h"
#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Runtime/Abi.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace qkit;

SmallVector<std::string> qkit::spellShapes(ArrayRef<Tensor> inputs) {
  SmallVector<std::string> shapes;
  for (const Tensor &input : inputs)
    shapes.push_back(
        llvm::formatv("{0:$[x]}", llvm::iterator_range(input.getShape())));
  return shapes;
}

int64_t qkit::findBatch(const Model &model, ArrayRef<std::string> shapes) {
  for (auto [port, text] : llvm::zip(model.getInputs(), shapes)) {
    Shape shape = parseShape(text).value_or(Shape());
    if (!shape.empty() && !port.shape.empty() &&
        port.shape.front() == kDynamic && port.extent != Extent::Own)
      return shape.front() - (port.extent == Extent::BatchAndOne);
  }
  return 1;
}

SmallVector<Tensor, 0> ProgramImage::getSegments() const {
  SmallVector<Tensor, 0> segments;
  int64_t offset = 0;
  for (int64_t size : info.segmentBytes)
    segments.push_back(
        weights.slice(std::exchange(offset, offset + size), size));
  return segments;
}

SmallVector<Tensor, 0> ProgramImage::getShared(const Model &model) const {
  return llvm::map_to_vector<0>(info.sharedBlobs, [&](const std::string &name) {
    return model.getStored().blobs.at(name).bytes;
  });
}

static void setPreferred(FuncOp function, const NamedSchedules &schedules) {
  Builder builder(function);
  llvm::StringMap<llvm::SmallSetVector<Attribute, 2>> byNode;
  for (const auto &[node, schedule] : schedules)
    byNode[node].insert(ScheduleAttr::get(builder.getContext(), schedule));
  NamedAttrList lists;
  for (const auto &[node, list] : byNode)
    if (!node.empty())
      lists.append(node, builder.getArrayAttr(list.getArrayRef()));
  function->setAttr(kPreferredAttr, lists.getDictionary(builder.getContext()));
}

static Step describeStep(KernelOp kernel, const KernelGroups &groups) {
  SmallVector<StringRef> ops;
  for (Operation *op : kernel.getChain())
    ops.push_back(op->getName().stripDialect());
  Origin origin = Origin::get(kernel.getLoc());
  Step step = {.node = origin.node.str(),
               .sourceType = origin.type.str(),
               .ops = ops.empty() ? "copy" : llvm::join(ops, "+"),
               .shape = Shape(getShape(kernel)),
               .isScheduled = kernel.getSchedule().has_value(),
               .isStreamed = groups.joinsNext(kernel)};
  if (Operation *anchor = kernel.getAnchor();
      isa_and_present<ContractionOp>(anchor)) {
    Value input = anchor->getOperand(0);
    step.inputBits = isBits(input) ? 1 : countBits(getElementKind(input));
    if (isa<AttentionOp>(anchor))
      step.inputBits = 8;
    if (findPackedWeights(anchor))
      step.schedule = "packed";
  }
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (!schedule)
    return step;
  step.schedule =
      llvm::formatv("{0} {1}x{2}", stringifyAlgorithm(schedule.getAlgorithm()),
                    schedule.getPixels(), schedule.getVectors());
  if (schedule.getSplits() > 1)
    step.schedule += llvm::formatv("/{0}", schedule.getSplits());
  return step;
}

static int64_t getBytes(Operation *op, StringRef name) {
  auto bytes = op->getAttrOfType<IntegerAttr>(name);
  return bytes ? bytes.getInt() : 0;
}

/// The kernels of a group all run at its last step.
static std::vector<int64_t> findLastUses(FuncOp function,
                                         const KernelGroups &groups) {
  DenseMap<Value, int64_t> lastUses;
  SmallVector<Value> used;
  for (auto [step, kernel] : llvm::enumerate(function.getOps<KernelOp>())) {
    llvm::append_range(used, kernel->getOperands());
    used.push_back(kernel);
    if (!groups.joinsNext(kernel))
      for (Value tensor : std::exchange(used, {}))
        lastUses[lookThroughReshapes(tensor)] = static_cast<int64_t>(step);
  }
  std::vector<int64_t> steps;
  for (Value result : getReturned(function))
    steps.push_back(lastUses.lookup(lookThroughReshapes(result)));
  return steps;
}

static ProgramInfo describe(FuncOp function) {
  // The passes have analyzed it already.
  KernelSizes sizes = *KernelSizes::compute(function);
  ProgramInfo info = {.signature = Signature(function, sizes)};
  KernelGroups groups(function, sizes);
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    info.steps.push_back(describeStep(kernel, groups));
    if (ScheduleAttr schedule = kernel.getScheduleAttr())
      info.schedules.emplace_back(info.steps.back().node, schedule.getValue());
  }
  info.lastUses = findLastUses(function, groups);
  return info;
}

/// These take from a lowered module what is no part of the host's code.
static Tensor takeWeights(ModuleOp module) {
  auto packed =
      cast<DenseResourceElementsAttr>(module->removeAttr(kWeightsAttr));
  return shareBlob(*packed.getRawHandle().getBlob());
}

static std::string takePtx(ModuleOp module) {
  gpu::BinaryOp binary = *module.getOps<gpu::BinaryOp>().begin();
  StringAttr ptx = cast<gpu::ObjectAttr>(binary.getObjects()[0]).getObject();
  binary.erase();
  module->removeAttr(gpu::GPUDialect::getContainerModuleAttrName());
  return ptx.str();
}

/// The entry launches all kernels from one block, and the time of LLVM's
/// register allocator grows with the square of a block's length. Only `optnone`
/// keeps LLVM from joining the pieces, and the entry has nothing to optimize.
static void splitLongBlocks(llvm::Function &entry) {
  constexpr int kLongBlock = 1000, kPiece = 100;
  for (llvm::BasicBlock &block : llvm::make_early_inc_range(entry)) {
    auto length =
        std::distance(block.getFirstNonPHIOrDbgOrAlloca(), block.end());
    if (length < kLongBlock)
      continue;
    entry.addFnAttr(llvm::Attribute::NoInline);
    entry.addFnAttr(llvm::Attribute::OptimizeNone);
    for (; length > 2 * kPiece; length -= kPiece - 1)
      block.splitBasicBlock(std::prev(block.end(), kPiece));
  }
}

template <typename... Ops>
static bool isReadBy(ConstantOp constant) {
  return llvm::any_of(constant->getUses(), [](OpOperand &use) {
    auto kernel = dyn_cast<KernelOp>(use.getOwner());
    return kernel &&
           llvm::any_of(
               kernel.getBody()->getArgument(use.getOperandNumber()).getUsers(),
               llvm::IsaPred<Ops...>);
  });
}

/// A model with packed weights may have gigabytes of those and of tables. They
/// are stored as kernels read them, so a program needs no copy. Returns their
/// names.
static std::vector<std::string> shareWeights(ModelIR &ir, const Model &model) {
  auto constants = ir.getFunction().getOps<ConstantOp>();
  if (llvm::none_of(constants, isReadBy<PackedOp>))
    return {};
  llvm::SetVector<Attribute> resources;
  std::vector<std::string> names;
  for (ConstantOp constant : constants) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
    if (!resource || !isReadBy<PackedOp, BagOp>(constant))
      continue;
    std::string name = resource.getRawHandle().getKey().str();
    if (model.getStored().blobs.contains(name) && resources.insert(resource))
      names.push_back(name);
  }
  ir.getModule()->setAttr(
      kSharedAttr, ArrayAttr::get(ir.getContext(), resources.getArrayRef()));
  return names;
}

Expected<LoweredModel> qkit::lowerModel(const Model &model,
                                        const CompileRequest &request,
                                        llvm::LLVMContext &context) {
  if (llvm::Error error = refuseStages(model, "make one program of"))
    return error;
  CompileOptions options;
  options.target = request.target.name.str();
  options.shapes = request.shapes;
  options.batch = findBatch(model, request.shapes);
  options.fixLengths = request.fixesLengths;
  options.streamRows = request.streamsRows;
  options.ranks = request.ranks;

  ModelIR ir(model);
  setPreferred(ir.getFunction(), request.preferred);
  if (llvm::Error error =
          ir.run([&](OpPassManager &pm) { buildKernelPipeline(pm, options); }))
    return error;
  ProgramInfo info = describe(ir.getFunction());
  info.sharedBlobs = shareWeights(ir, model);

  bool isGpu = request.machine.isGpu();
  options.target = request.machine.name.str();
  if (llvm::Error error = ir.run([&](PassManager &pm) {
        // This IR is large, and translating it to LLVM's verifies it once.
        pm.enableVerifier(false);
        if (!isGpu)
          return buildLoweringPipeline(pm, options);
        buildGpuPipeline(pm);
        buildPtxPipeline(pm);
      }))
    return error;

  ModuleOp module = ir.getModule();
  info.threadBytes = getBytes(module, kThreadMemoryAttr);
  info.segmentBytes =
      cast<DenseI64ArrayAttr>(module->removeAttr(kSegmentsAttr)).asArrayRef();
  module->removeAttr(kSharedAttr);
  ProgramImage image = {std::move(info), "", isGpu ? takePtx(module) : "",
                        takeWeights(module)};

  registerBuiltinDialectTranslation(*ir.getContext());
  registerLLVMDialectTranslation(*ir.getContext());
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return makeError("cannot translate the model to LLVM IR");
  for (llvm::Function &function : *code) {
    function.setDoesNotThrow();
    if (!isGpu && !function.isDeclaration())
      function.addFnAttr("target-features", request.machine.features);
  }
  splitLongBlocks(*code->getFunction(kEntrySymbol));
  return LoweredModel{std::move(image), std::move(code)};
}

Expected<ProgramImage> qkit::compileModel(const Model &model,
                                          const CompileRequest &request) {
  llvm::LLVMContext context;
  Expected<LoweredModel> lowered = lowerModel(model, request, context);
  if (!lowered)
    return lowered.takeError();
  auto &[image, code] = *lowered;
  code->setTargetTriple(llvm::Triple(llvm::sys::getProcessTriple()));
  if (llvm::Error error = generateCode(*code, llvm::CodeGenFileType::ObjectFile,
                                       request.isHasty)
                              .moveInto(image.object))
    return error;
  return std::move(image);
}
