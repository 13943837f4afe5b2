//===- QkitToCPU.cpp - From kernels to functions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "KernelContext.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Runtime/Abi.h"

#include "mlir/IR/AsmState.h"
#include "llvm/ADT/TypeSwitch.h"

namespace qkit {
#define GEN_PASS_DEF_CONVERTQKITTOCPUPASS
#include "qkit/Conversion/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;
using namespace qkit::cpu;

namespace {
/// A kernel's function, and what the entry needs to launch it.
struct Launch {
  KernelOp kernel;
  FuncOp function;
  int64_t parametersOffset;
  TaskCounter countTasks;
};

class ModelEmitter {
public:
  explicit ModelEmitter(FuncOp model)
      : model(model), b(UnknownLoc::get(model.getContext()), model) {}

  /// Emits all functions in front of the model, and returns the weights.
  FailureOr<DenseResourceElementsAttr> run();

private:
  FuncOp beginFunction(StringRef name, TypeRange arguments, TypeRange results);
  Launch emitKernel(KernelOp kernel, size_t step);
  void emitEntry(ArrayRef<Launch> launches);
  Value locate(Value tensor, Index firstSample);

  FuncOp model;
  CodeBuilder b;
  WeightsBlob blob;
  DenseMap<Value, int64_t> constantOffsets;
  /// The arguments of the entry.
  Value weights, workspace, buffers;
};
} // namespace

FuncOp ModelEmitter::beginFunction(StringRef name, TypeRange arguments,
                                   TypeRange results) {
  b.setInsertionPoint(model);
  auto function =
      FuncOp::create(b, name, b.getFunctionType(arguments, results));
  b.setInsertionPointToStart(function.addEntryBlock());
  return function;
}

Launch ModelEmitter::emitKernel(KernelOp kernel, size_t step) {
  Operation *anchor = kernel.getAnchor();
  StringRef family = anchor ? anchor->getName().stripDialect() : "copy";
  FuncOp function =
      beginFunction((family + "_" + Twine(step)).str(),
                    {b.getPointerType(), b.getI64Type(), b.getI64Type()}, {});
  function.setPrivate();
  function->setAttr("llvm.linkage",
                    b.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));

  KernelContext context(b, kernel, function, blob);
  context.fillHalo();
  TaskCounter countTasks =
      llvm::TypeSwitch<Operation *, TaskCounter>(anchor ? anchor : kernel)
          .Case([&](WeightedOp op) { return emitLayer(context, op); })
          .Case([&](WindowOp op) { return emitPool(context, op); })
          .Case([&](SoftmaxOp op) { return emitSoftmax(context, op); })
          .Case([&](ConcatOp op) { return emitConcat(context, op); })
          .Default([&](Operation *) { return emitMap(context); });
  func::ReturnOp::create(b);
  return {kernel, function, context.getParametersOffset(), countTasks};
}

/// Returns the address of `tensor` for the chunk that starts at `firstSample`.
Value ModelEmitter::locate(Value tensor, Index firstSample) {
  if (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    return locate(reshape.getInput(), firstSample);
  if (tensor.getDefiningOp<ConstantOp>())
    return b.offset(weights, constantOffsets.at(tensor));

  int64_t position = 0;
  if (auto kernel = tensor.getDefiningOp<KernelOp>()) {
    BufferAttr buffer = kernel.getBufferAttr();
    if (buffer.getSpace() == Space::Workspace)
      return b.offset(workspace, buffer.getPosition());
    position = model.getNumArguments() + buffer.getPosition();
  } else {
    position = cast<BlockArgument>(tensor).getArgNumber();
  }
  Value start =
      b.load(b.offset(buffers, position * kPointerBytes), b.getPointerType());
  if (!isBatch(getShape(tensor)))
    return start;
  return b.offset(start,
                  firstSample * (countElements(getShape(tensor)) *
                                 getElementSize(getElementKind(tensor))));
}

void ModelEmitter::emitEntry(ArrayRef<Launch> launches) {
  Type pointer = b.getPointerType(), i64 = b.getI64Type();
  FunctionType kernelType = FuncOp(launches.front().function).getFunctionType();
  b.setInsertionPoint(model);
  auto launch = FuncOp::create(
      b, kLaunchSymbol,
      b.getFunctionType({pointer, i64, kernelType, pointer, i64, i64}, {}));
  launch.setPrivate();

  FuncOp entry = beginFunction(kEntrySymbol, SmallVector<Type>(5, pointer),
                               b.getI32Type());
  entry->setAttr(kWorkspaceAttr, model->getAttr(kWorkspaceAttr));
  Value runContext = entry.getArgument(0), extents = entry.getArgument(4);
  weights = entry.getArgument(1);
  workspace = entry.getArgument(2);
  buffers = entry.getArgument(3);

  int64_t mostArguments = 0;
  for (const Launch &next : launches)
    mostArguments =
        std::max<int64_t>(mostArguments, 2 + next.kernel->getNumOperands());
  Value arguments =
      LLVM::AllocaOp::create(b, pointer, pointer, b.index(mostArguments).value);

  Index batch = hasBatch(model) ? b.index(b.load(extents, i64)) : b.index(1);
  b.loop(0, batch, getChunk(model), [&](Index firstSample) {
    Index samples = (batch - firstSample).min(getChunk(model));
    for (int64_t step = 0; step < std::ssize(launches); ++step) {
      auto [kernel, function, parametersOffset, countTasks] = launches[step];
      Values pointers = {b.offset(weights, parametersOffset),
                         locate(kernel, firstSample)};
      for (Value input : kernel.getInputs())
        pointers.push_back(locate(input, firstSample));
      for (int64_t i = 0; i < std::ssize(pointers); ++i)
        b.store(b.offset(arguments, i * kPointerBytes), pointers[i]);
      func::CallOp::create(
          b, launch,
          ValueRange{
              runContext, b.index(step).value,
              func::ConstantOp::create(b, kernelType, function.getName()),
              arguments, samples.value, countTasks(samples).value});
    }
  });
  func::ReturnOp::create(b, b.constant(b.getI32Type(), 0));
}

FailureOr<DenseResourceElementsAttr> ModelEmitter::run() {
  SmallVector<Launch, 0> launches;
  for (KernelOp kernel : model.getOps<KernelOp>())
    launches.push_back(emitKernel(kernel, launches.size()));
  for (ConstantOp constant : model.getOps<ConstantOp>())
    constantOffsets[constant] =
        blob.append(constant.getTensor().getBytes(), kBufferAlignment);
  emitEntry(launches);

  // This memory is the one that the model will run from, in huge pages.
  ArrayRef<char> bytes = blob.getBytes();
  Memory memory = allocateMemory(bytes.size());
  if (!memory)
    return model.emitError("not enough memory for the packed weights");
  auto *data = reinterpret_cast<char *>(memory.get());
  llvm::copy(bytes, data);
  return DenseResourceElementsAttr::get(
      RankedTensorType::get(std::ssize(bytes), b.getI8Type()), "weights",
      UnmanagedAsmResourceBlob::allocateWithAlign(
          {data, bytes.size()}, kBufferAlignment,
          [memory](void *, size_t, size_t) {}));
}

static LogicalResult verifyPlanned(FuncOp model) {
  if (failed(verifyScheduled(model)))
    return failure();
  auto kernels = model.getOps<KernelOp>();
  if (!model->hasAttr(kWorkspaceAttr) || kernels.empty() ||
      llvm::any_of(kernels,
                   [](KernelOp kernel) { return !kernel.getBuffer(); }))
    return model.emitOpError("has no memory plan; run qkit-plan-memory first");
  int64_t workspace =
      model->getAttrOfType<IntegerAttr>(kWorkspaceAttr).getInt();
  for (KernelOp kernel : kernels) {
    BufferAttr buffer = kernel.getBufferAttr();
    int64_t bytes = countElements(getStoredShape(kernel, getChunk(model),
                                                 buffer.getHalo())) *
                    getElementSize(getElementKind(kernel));
    if (buffer.getSpace() == Space::Result
            ? buffer.getPosition() >= model.getNumResults()
            : buffer.getPosition() > workspace - bytes)
      return kernel.emitOpError(
                 "has a buffer outside the results and the workspace: ")
             << buffer;
  }
  return success();
}

namespace {
struct ConvertQkitToCPU
    : qkit::impl::ConvertQkitToCPUPassBase<ConvertQkitToCPU> {
  void runOnOperation() override {
    FailureOr<FuncOp> model = getModelFunction(getOperation());
    if (failed(model) || failed(verifyPlanned(*model)))
      return signalPassFailure();
    FailureOr<DenseResourceElementsAttr> weights = ModelEmitter(*model).run();
    if (failed(weights))
      return signalPassFailure();
    getOperation()->setAttr(kWeightsAttr, *weights);
    model->erase();
  }
};
} // namespace
