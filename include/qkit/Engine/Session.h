//===- Session.h - Runs a model on a target -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_SESSION_H
#define QKIT_ENGINE_SESSION_H

#include "qkit/Engine/Driver.h"
#include "qkit/Engine/Program.h"
#include "qkit/Engine/Tuner.h"
#include "qkit/Runtime/ThreadPool.h"

#include <atomic>

namespace qkit {

/// Runs a model, compiling it for each new shape of its inputs. Any number of
/// threads may use one session.
class Session {
public:
  static constexpr llvm::StringLiteral kReferenceTarget = "reference";

  struct Options {
    StringRef target;
    /// Zero means one for each available core.
    int64_t threads;
    /// Many small sessions had better have one set of workers.
    bool sharesPool;
    /// Runs the target's schedules with the instructions of `generic`, which
    /// tests them on any host.
    bool isPortable;
    /// Keeps compiled programs on disk, for later processes.
    bool usesCache;
    /// Fuses no kernels through rings, so that a profile times each by itself.
    bool keepsKernelsApart;
    /// Compiles sooner, to code that is a little slower.
    bool isHasty;
  };
  static Expected<std::unique_ptr<Session>> create(Model model,
                                                   const Options &options);

  /// Returns a session for another model, which has no stages, on the same
  /// target and threads.
  std::unique_ptr<Session> withModel(Model other) const;

  /// Returns the session that runs calls with a `State`. It is another one if
  /// the model has caches that can be rounded.
  Session &getStateful() { return stateful ? *stateful : *this; }

  bool isOnGpu() const { return device != nullptr; }
  const Model &getModel() const { return model; }
  StringRef getTargetName() const {
    return target ? target->getFamily() : StringRef(kReferenceTarget);
  }

  /// The interpreter ignores `firstRow`, and only a GPU takes a `placement`.
  Expected<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs,
                                    const Program::RunOptions &options = {});

  /// Runs a model with stages, and shows `visit` the inputs of each that it
  /// reaches, each time.
  using StageVisitor = function_ref<llvm::Error(size_t, ArrayRef<Tensor>)>;
  Expected<SmallVector<Tensor>> runStages(ArrayRef<Tensor> inputs,
                                          StageVisitor visit = nullptr);

  /// Returns room on the GPU for the results of such inputs, for later work on
  /// `stream`.
  Expected<SmallVector<Tensor>> createDeviceOutputs(ArrayRef<Tensor> inputs,
                                                    uintptr_t stream);

  /// Tunes the schedules of a GPU for such inputs. Later runs take the outcome,
  /// and so do later sessions that find it on disk.
  Expected<Tuning> tune(ArrayRef<Tensor> inputs, unsigned trials);

  /// Runs the model for about that many `seconds`, and returns the best time of
  /// each of its program's steps.
  Expected<std::vector<double>> profile(ArrayRef<Tensor> inputs,
                                        double seconds);

  /// Between runs, its threads can do other work.
  ThreadPool &getPool() { return *pool; }

  /// Returns the program for inputs of these shapes, or null for the
  /// interpreter.
  Expected<std::shared_ptr<Program>> getProgram(ArrayRef<Tensor> inputs);

private:
  Session(Model model, const Options &options)
      : model(std::move(model)), usesCache(options.usesCache),
        streamsRows(!options.keepsKernelsApart), isHasty(options.isHasty) {}

  Expected<ProgramImage> compile(ArrayRef<Tensor> inputs);
  /// Returns those of the programs that are for a batch like that of `inputs`.
  NamedSchedules getSchedules();
  /// Returns null if none has been compiled for such inputs.
  std::shared_ptr<Program> findProgram(ArrayRef<Tensor> inputs);
  std::shared_ptr<Program> keep(std::shared_ptr<Program> program);

  llvm::Error checkGpu() const;
  llvm::Error startStages();
  std::unique_ptr<Session> withSameOptions(Model other) const;

  Model model;
  /// Null for the interpreter.
  const Target *target = nullptr, *machine = nullptr;
  bool usesCache, streamsRows, isHasty;
  std::shared_ptr<ThreadPool> pool;
  /// Null unless the target is a GPU.
  std::shared_ptr<cuda::Device> device;

  /// For a model with stages, which has no programs of its own.
  std::optional<Driver> driver;
  std::vector<std::unique_ptr<Session>> stages;

  std::unique_ptr<Session> stateful;

  /// One thread compiles at a time, while the others may run what there is.
  std::atomic<uint64_t> compilingThread = 0;
  WeightPool weights;
  std::mutex programsMutex;
  /// The most recently used come first.
  SmallVector<std::shared_ptr<Program>> programs;
};

} // namespace qkit

#endif // QKIT_ENGINE_SESSION_H
