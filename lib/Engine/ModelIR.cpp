//===- ModelIR.cpp - A model's graph, open for work -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "DefaultSettings.h"
#include "Nesting.h"
#include "Upgrade.h"

#include "qkit/Conversion/Passes.h"
#include "qkit/Dialect/IR/Control.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Engine/Model.h"
#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Support/Interruption.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace qkit;

static std::string describe(const Diagnostic &diagnostic) {
  Location loc = diagnostic.getLocation();
  if (Origin origin = Origin::get(loc); !origin.node.empty())
    return origin.describe() + ": " + diagnostic.str();
  if (auto place = dyn_cast<FileLineColLoc>(loc); place && place.getLine() != 0)
    return llvm::formatv("{0}:{1}:{2}: {3}", place.getFilename().getValue(),
                         place.getLine(), place.getColumn(), diagnostic.str());
  return diagnostic.str();
}

ModelIR::ModelIR() : context(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerModelDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  // Few models need these, and a reader loads them for those.
  registry.insert<scf::SCFDialect>();
  registerTosaDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error &&
        firstError.empty())
      firstError = describe(diagnostic);
  });
  // Each pass and each pattern is an action. A pass cannot be stopped halfway,
  // but the ones after it are skipped.
  context.registerActionHandler(
      [](function_ref<void()> act, const tracing::Action &action) {
        if (!isInterrupted() || !isa<PassExecutionAction>(action))
          act();
      });
  module = ModuleOp::create(UnknownLoc::get(&context));
}

ModelIR::ModelIR(const Model &model) : ModelIR() {
  // A model's bytecode was written from a verified graph.
  llvm::cantFail(parseStored(model.getStored()));
  // That makes the weights safe to read. A later check fails again.
  llvm::consumeError(checkWeights());
}

llvm::Error ModelIR::takeError() {
  return llvm::createStringError(std::exchange(firstError, ""));
}

/// Outlines the stages of a model that has control ops.
FailureOr<FuncOp> ModelIR::verifyAsModel(ModuleOp subject) {
  auto functions = subject.getOps<FuncOp>();
  if (!functions.empty() && hasControl(*functions.begin())) {
    InterruptScope toItsEnd;
    PassManager pm(&context);
    pm.addPass(createOutlineStagesPass());
    if (failed(pm.run(subject)))
      return failure();
    if (hasControl(*functions.begin()))
      return *functions.begin();
  }
  return getModelFunction(subject);
}

llvm::Error ModelIR::parseText(StringRef text, StringRef path) {
  DefaultSettings settings;
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0'))
    return makeError("'{0}' is not UTF-8 text", path);
  if (llvm::Error error = checkNesting(text, path))
    return error;

  module = parseSourceString<ModuleOp>(text, &context, path);
  if (!module)
    return takeError();
  if (hasTosa(*module))
    if (llvm::Error error = run([](OpPassManager &pm) {
          pm.addPass(createConvertTosaToQkitPass());
          buildPreparePipeline(pm);
        }))
      return error;
  if (failed(verifyAsModel(*module)))
    return makeError("'{0}' is not a model: {1}", path,
                     llvm::toString(takeError()));
  return llvm::Error::success();
}

/// Does not verify the graph, which would read its weights.
llvm::Error ModelIR::parseStored(const StoredModel &stored) {
  DefaultSettings settings;
  // Given a shared owner, the reader refers to the blobs inside the bytecode,
  // and does not allocate for them, which aborts if there is no memory.
  auto owner = std::make_shared<llvm::SourceMgr>();
  owner->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(stored.bytecode.getBytes(), "",
                                       /*RequiresNullTerminator=*/false),
      SMLoc());
  Block block;
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  if (failed(readBytecodeFile(owner, &block, config)))
    return takeError();
  module = mlir::detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, &context, UnknownLoc::get(&context));
  if (!module)
    return takeError();

  DialectResourceBlobManager &resources =
      DenseResourceElementsHandle::getManagerInterface(&context)
          .getBlobManager();
  blobs = stored.blobs;
  resources.getBlobMap([&](const auto &entries) {
    for (const auto &[name, entry] : entries)
      if (const AsmResourceBlob *inside = entry.getBlob())
        blobs.emplace(name,
                      Tensor::copyBytes(llvm::toStringRef(inside->getData())));
  });
  for (const auto &[name, blob] : blobs) {
    DialectResourceBlobManager::BlobEntry *entry = resources.lookup(name);
    if (!entry)
      return makeError("no op uses its weights '{0}'", name);
    entry->setBlob(createBlob(blob.bytes));
  }

  if (stored.version == 1 && failed(upgradeFromVersion1(*module)))
    return takeError();
  return llvm::Error::success();
}

llvm::Error ModelIR::run(function_ref<void(PassManager &)> build,
                         ModuleOp other) {
  DefaultSettings settings;
  PassManager pm(&context);
  build(pm);
  LogicalResult result = pm.run(other ? other : *module);
  if (llvm::Error error = checkInterruption())
    return error;
  if (llvm::Error error = checkWeights())
    return error;
  return succeeded(result) ? llvm::Error::success() : takeError();
}

/// Leaves out the bytes of resources.
static Expected<Tensor> writeBytecode(ModuleOp module) {
  // Version 4 stores an op's attributes by name. Later versions store them by
  // position, where adding an optional one would break every saved file.
  BytecodeWriterConfig config("qkit");
  config.setDesiredBytecodeVersion(4);
  config.setElideResourceDataFlag();
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (failed(writeBytecodeToFile(module, stream, config)))
    return makeError("cannot write the model as bytecode");
  return Tensor::copyBytes(bytes);
}

/// Returns a handle that is good only for its name, whatever it holds.
static DenseResourceElementsHandle getNamed(MLIRContext *context,
                                            StringRef name) {
  DialectResourceBlobManager &resources =
      DenseResourceElementsHandle::getManagerInterface(context)
          .getBlobManager();
  DialectResourceBlobManager::BlobEntry *entry = resources.lookup(name);
  if (!entry)
    entry = &resources.insert(name, createBlob(Tensor::copyBytes("unused")));
  return {entry, context->getLoadedDialect<BuiltinDialect>()};
}

/// Returns the blobs that `subject` uses, numbered in that order, and gives its
/// resources those names. It is then fit only to be written.
Blobs ModelIR::collectBlobs(ModuleOp subject) {
  Blobs used;
  llvm::StringMap<std::string> names;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](DenseResourceElementsAttr resource) -> Attribute {
    DenseResourceElementsHandle handle = resource.getRawHandle();
    if (!handle.getBlob())
      return resource;
    auto known = blobs.find(handle.getKey());
    if (known == blobs.end())
      known =
          blobs.emplace(handle.getKey(), shareBlob(*handle.getBlob())).first;
    const std::string &name =
        names
            .try_emplace(handle.getKey(), "data_" + std::to_string(used.size()))
            .first->second;
    used.emplace(name, known->second);
    return DenseResourceElementsAttr::get(resource.getType(),
                                          getNamed(&context, name));
  });
  replacer.recursivelyReplaceElementsIn(subject);
  return used;
}

/// A model that was read from text would carry its path wherever it goes. The
/// lines stay, for later errors.
static void forgetPaths(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](FileLineColRange place) -> Attribute {
    return FileLineColLoc::get(place.getContext(), "<source>",
                               place.getStartLine(), place.getStartColumn());
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
}

Expected<Model> ModelIR::freeze(ModuleOp other) {
  DefaultSettings settings;
  ModuleOp subject = other ? other : *module;
  if (llvm::Error error = checkWeights())
    return error;
  if (failed(verify(subject)))
    return takeError();
  FailureOr<FuncOp> function = verifyAsModel(subject);
  if (failed(function) || failed(verifyTies(*function)))
    return takeError();
  auto refuse = [](KernelOp kernel) -> WalkResult {
    return kernel.emitOpError("cannot be part of a model that is saved or run");
  };
  if (subject.walk<WalkOrder::PreOrder>(refuse).wasInterrupted())
    return takeError();
  auto nameSteps = [](OpPassManager &pm) {
    pm.addNestedPass<FuncOp>(createNameStepsPass());
  };
  if (llvm::Error error = run(nameSteps, subject))
    return error;

  forgetPaths(subject);

  // A graph has one stored form, however it was made. Bytecode would record the
  // order of uses, which in a copy is that of the ops.
  OwningOpRef<ModuleOp> copy = subject.clone();
  Blobs used = collectBlobs(*copy);
  Expected<Tensor> bytes = writeBytecode(*copy);
  if (!bytes)
    return bytes.takeError();
  return Model({std::move(*bytes), std::move(used)}, *function);
}

Expected<std::string> ModelIR::print() {
  if (llvm::Error error = checkWeights())
    return error;
  DefaultSettings settings;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().enableDebugInfo());
  return text;
}
