//===- Session.cpp - Runs a model on a target -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Session.h"

#include "DiskCache.h"
#include "Turn.h"

#include "qkit/Dialect/Transforms/Passes.h"
#include "qkit/Engine/Stages.h"
#include "qkit/Engine/State.h"
#include "qkit/Reference/Interpreter.h"
#include "qkit/Runtime/Host.h"
#include "qkit/Runtime/SharedPool.h"

#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace qkit;

Expected<std::unique_ptr<Session>> Session::create(Model model,
                                                   const Options &options) {
  constexpr int64_t kMostThreads = ThreadPool::kMostThreads;
  if (options.threads < 0 || options.threads > kMostThreads)
    return makeError("threads must be from 1 to {0}, but is {1}", kMostThreads,
                     options.threads);

  std::unique_ptr<Session> session(new Session(std::move(model), options));
  unsigned threads = 1;
  if (options.target != kReferenceTarget) {
    Expected<const Target &> target = lookUpTarget(options.target);
    if (!target)
      return target.takeError();
    session->target = session->machine = &*target;
    if (target->isGpu()) {
      cuda::Calls calls;
      if (llvm::Error error = getError(calls))
        return error;
      session->device = calls.getDevice();
      if (target->isHopper && !session->device->isHopper)
        return makeError("target '{0}' needs compute capability 9.0 and a "
                         "driver for CUDA 12.4 or later; use 'cuda'",
                         options.target);
      if (target->name == target->getFamily()) {
        Expected<const Target &> own =
            lookUpTarget(llvm::formatv("{0}:sm_{1}:{2}", target->name,
                                       session->device->capability,
                                       session->device->multiprocessors)
                             .str());
        if (!own)
          return own.takeError();
        session->target = session->machine = &*own;
      }
    } else {
      if (options.isPortable)
        session->machine = &llvm::cantFail(lookUpTarget("generic"));
      if (!hostSupports(session->machine->instructions))
        return makeError("this CPU cannot run target '{0}'; use 'cpu'",
                         options.target);
      threads = options.threads ? options.threads : countAvailableCores();
    }
  }
  session->pool = options.sharesPool ? getSharedPool(threads)
                                     : std::make_shared<ThreadPool>(threads);
  if (session->model.hasStages())
    if (llvm::Error error = session->startStages())
      return error;
  if (!options.isHasty) {
    Expected<std::optional<Model>> rounded = roundCaches(session->model);
    if (!rounded)
      return rounded.takeError();
    if (*rounded)
      session->stateful = session->withSameOptions(std::move(**rounded));
  }
  return session;
}

std::unique_ptr<Session> Session::withSameOptions(Model other) const {
  std::unique_ptr<Session> session = withModel(std::move(other));
  session->usesCache = usesCache;
  session->streamsRows = streamsRows;
  session->isHasty = isHasty;
  return session;
}

llvm::Error Session::startStages() {
  Expected<std::vector<Model>> models = splitStages(model);
  if (!models)
    return models.takeError();
  driver.emplace(model);
  for (Model &stage : *models)
    stages.push_back(withSameOptions(std::move(stage)));
  return llvm::Error::success();
}

Expected<SmallVector<Tensor>> Session::runStages(ArrayRef<Tensor> inputs,
                                                 StageVisitor visit) {
  if (llvm::Error error = model.checkInputs(inputs))
    return error;
  return driver->run(
      inputs,
      [&](size_t stage, ArrayRef<Tensor> own) -> Expected<SmallVector<Tensor>> {
        if (visit)
          if (llvm::Error error = visit(stage, own))
            return error;
        return stages[stage]->run(own);
      });
}

std::unique_ptr<Session> Session::withModel(Model other) const {
  std::unique_ptr<Session> session(new Session(std::move(other), {}));
  session->target = target;
  session->machine = machine;
  session->pool = pool;
  session->device = device;
  return session;
}

NamedSchedules Session::getSchedules() {
  std::scoped_lock lock(programsMutex);
  NamedSchedules schedules;
  for (const std::shared_ptr<Program> &program : programs)
    llvm::append_range(schedules, program->getInfo().schedules);
  return schedules;
}

Expected<ProgramImage> Session::compile(ArrayRef<Tensor> inputs) {
  CompileRequest request = {*target,     *machine, spellShapes(inputs),
                            streamsRows, isHasty,  getSchedules()};
  if (!usesCache)
    return compileModel(model, request);
  CacheEntry entry(model, request);
  if (std::optional<ProgramImage> kept = entry.load(inputs))
    return std::move(*kept);
  Expected<ProgramImage> image = compileModel(model, request);
  if (image)
    entry.store(*image);
  return image;
}

llvm::Error Session::checkGpu() const {
  if (device)
    return llvm::Error::success();
  return makeError("arrays on a GPU need target 'cuda', but this is '{0}'",
                   getTargetName());
}

static Expected<SmallVector<Tensor>> runInterpreter(const Model &model,
                                                    ArrayRef<Tensor> inputs) {
  ModelIR ir(model);
  if (llvm::Error error = ir.run([&](OpPassManager &pm) {
        pm.addNestedPass<FuncOp>(createSpecializeShapesPass(
            {.shapes = spellShapes(inputs), .fixBatch = true}));
      }))
    return error;
  FailureOr<SmallVector<Tensor>> results = interpret(ir.getFunction(), inputs);
  if (failed(results))
    return ir.takeError();
  return std::move(*results);
}

Expected<SmallVector<Tensor>> Session::run(ArrayRef<Tensor> inputs,
                                           const Program::RunOptions &options) {
  if (driver && !options.placement)
    return runStages(inputs);
  if (options.placement)
    if (llvm::Error error = checkGpu())
      return error;
  Expected<std::shared_ptr<Program>> program = getProgram(inputs);
  if (!program)
    return program.takeError();
  if (!*program)
    return runInterpreter(model, inputs);
  return (*program)->run(inputs, *pool, options);
}

Expected<SmallVector<Tensor>>
Session::createDeviceOutputs(ArrayRef<Tensor> inputs, uintptr_t stream) {
  if (llvm::Error error = checkGpu())
    return error;
  Expected<std::shared_ptr<Program>> program = getProgram(inputs);
  if (!program)
    return program.takeError();
  cuda::Calls calls(device);
  SmallVector<Tensor> outputs;
  for (const Port &port : (*program)->getResults(inputs))
    outputs.emplace_back(
        port.kind, port.shape,
        calls.allocate(countElements(port.shape) * getElementSize(port.kind),
                       cuda::toStream(stream)));
  if (llvm::Error error = getError(calls))
    return error;
  return outputs;
}

Expected<std::vector<double>> Session::profile(ArrayRef<Tensor> inputs,
                                               double seconds) {
  Expected<std::shared_ptr<Program>> program = getProgram(inputs);
  if (!program)
    return program.takeError();
  if (!*program)
    return makeError("a profile needs a compiled target");

  return (*program)->profile(inputs, *pool, seconds);
}

std::shared_ptr<Program> Session::findProgram(ArrayRef<Tensor> inputs) {
  std::scoped_lock lock(programsMutex);
  auto *found = llvm::find_if(
      programs, [&](const auto &program) { return program->accepts(inputs); });
  if (found == programs.end())
    return nullptr;
  std::rotate(programs.begin(), found, found + 1);
  return programs.front();
}

Expected<std::shared_ptr<Program>>
Session::getProgram(ArrayRef<Tensor> inputs) {
  if (llvm::Error error = model.checkInputs(inputs))
    return error;
  if (!target)
    return nullptr;
  if (llvm::Error error =
          refuseStages(model, "profile, or run on arrays of a GPU,"))
    return error;

  if (std::shared_ptr<Program> known = findProgram(inputs))
    return known;
  if (llvm::Error error = takeTurn(compilingThread))
    return error;
  llvm::scope_exit endTurn([&] { compilingThread = 0; });
  // The thread that this one waited for may have had the same shapes.
  if (std::shared_ptr<Program> known = findProgram(inputs))
    return known;

  Expected<ProgramImage> image = compile(inputs);
  if (!image)
    return image.takeError();
  if (!image->info.signature.measure(inputs))
    return makeError("the inputs are too large: a tensor may have 2^40 "
                     "elements, and on a GPU a layer 2^30 pixels or keys");
  Expected<std::unique_ptr<Program>> program =
      Program::load(model, *image, weights);
  if (!program)
    return program.takeError();
  // Weights that the session had already are in the image a second time.
  image->weights = Tensor(ElementKind::U8, 0);
  releaseFreedMemory();
  return keep(std::move(*program));
}

std::shared_ptr<Program> Session::keep(std::shared_ptr<Program> program) {
  // Each program has its own code and workspaces.
  constexpr size_t kMostPrograms = 8;
  std::scoped_lock lock(programsMutex);
  if (programs.size() == kMostPrograms)
    programs.pop_back();
  return *programs.insert(programs.begin(), std::move(program));
}

Expected<Tuning> Session::tune(ArrayRef<Tensor> inputs, unsigned trials) {
  if (!device)
    return makeError("tuning needs target 'cuda', but this is '{0}'",
                     getTargetName());
  if (llvm::Error error = model.checkInputs(inputs))
    return error;
  if (llvm::Error error = takeTurn(compilingThread))
    return error;
  llvm::scope_exit endTurn([&] { compilingThread = 0; });

  CompileRequest request = {*target, *machine, spellShapes(inputs),
                            streamsRows};
  Expected<Tuning> tuning =
      tuneSchedules(model, request, inputs, *pool, trials);
  if (!tuning)
    return tuning;
  Expected<ProgramImage> image = compileModel(model, request);
  if (!image)
    return image.takeError();
  Expected<std::unique_ptr<Program>> program =
      Program::load(model, *image, weights);
  if (!program)
    return program.takeError();
  keep(std::move(*program));

  // It takes the place of the one that a new session would find.
  if (usesCache) {
    CacheEntry entry(model, request);
    entry.load(inputs);
    entry.store(*image);
  }
  return tuning;
}
