//===- Session.h - Runs a model on a target -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_SESSION_H
#define QKIT_ENGINE_SESSION_H

#include "qkit/Engine/Program.h"
#include "qkit/Runtime/ThreadPool.h"

namespace qkit {

/// Runs a model, compiling it for each new shape of its inputs. Any number of
/// threads may use one session.
class Session {
public:
  static constexpr llvm::StringLiteral kReferenceTarget = "reference";

  /// Zero `threads` means one for each available core.
  static Expected<std::unique_ptr<Session>>
  create(Model model, StringRef target, int64_t threads);

  const Model &getModel() const { return model; }
  StringRef getTargetName() const {
    return target ? target->name : kReferenceTarget;
  }

  Expected<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs);

  /// Runs the model for about that many `seconds`, and returns the best time of
  /// each of its program's steps.
  Expected<std::vector<double>> profile(ArrayRef<Tensor> inputs,
                                        double seconds);

  /// Between runs, its threads can do other work.
  ThreadPool &getPool() { return pool; }

  /// Returns the program for inputs of these shapes, or null for the
  /// interpreter.
  Expected<std::shared_ptr<Program>> getProgram(ArrayRef<Tensor> inputs);

private:
  Session(Model model, const Target *target, unsigned threads);

  Model model;
  /// Null for the interpreter.
  const Target *target;
  ThreadPool pool;

  std::mutex mutex;
  /// The most recently used come first.
  SmallVector<std::shared_ptr<Program>> programs;
};

} // namespace qkit

#endif // QKIT_ENGINE_SESSION_H
