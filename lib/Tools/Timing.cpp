//===- Timing.cpp - Benchmarks and profiles -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Timing.h"

#include "qkit/Support/Text.h"

#include <chrono>

using namespace qkit;

double qkit::measureSeconds(function_ref<void()> work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

/// Calls `run` for about a second, and returns the sorted times of the calls.
static Expected<std::vector<double>> repeat(function_ref<llvm::Error()> run) {
  constexpr size_t kFewestRuns = 3, kMostRuns = 10000;
  std::vector<double> times;
  for (double total = 0;
       times.size() < (total < 1 ? kMostRuns : kFewestRuns);) {
    std::optional<llvm::Error> error;
    total += times.emplace_back(measureSeconds([&] { error.emplace(run()); }));
    if (*error)
      return std::move(*error);
  }
  llvm::sort(times);
  return times;
}

llvm::Error qkit::printBenchmark(Session &session, ArrayRef<Tensor> inputs) {
  auto times = repeat([&] { return session.run(inputs).takeError(); });
  if (!times)
    return times.takeError();
  llvm::outs() << llvm::formatv(
      "time on {0}: median {1:f3} ms, best {2:f3} ms, {3} runs\n",
      session.getTargetName(), (*times)[times->size() / 2] * 1e3,
      times->front() * 1e3, times->size());
  auto program = session.getProgram(inputs);
  if (program && *program)
    llvm::outs() << llvm::formatv(
        "memory: {0:N} bytes of weights, {1:N} of workspace\n",
        (*program)->getWeightBytes(), (*program)->getWorkspaceBytes());
  return program.takeError();
}

llvm::Error qkit::printProfile(Session &session, ArrayRef<Tensor> inputs) {
  auto program = session.getProgram(inputs);
  if (!program)
    return program.takeError();
  std::vector<double> best;
  if (llvm::Error error = session.profile(inputs, /*seconds=*/1).moveInto(best))
    return error;
  ArrayRef<Program::Step> steps = (*program)->getSteps();

  constexpr const char *kRow =
      "{0,8:f3} {1,6:P1} {2,7}  {3,-22} {4,-14} {5,-20} {6}\n";
  llvm::outs() << llvm::formatv(
      "{0,8} {1,6} {2,7}  {3,-22} {4,-14} {5,-20} {6}\n", "ms", "share",
      "GMAC/s", "kernel", "schedule", "result", "node");
  double total = llvm::sum_of(best, 0.0);
  for (auto [step, seconds] : llvm::zip_equal(steps, best)) {
    int64_t samples =
        isBatch(step.shape) ? (*program)->getSignature().getBatch(inputs) : 1;
    std::string rate;
    if (step.multiplies)
      rate = llvm::formatv("{0:f1}",
                           static_cast<double>(step.multiplies * samples) /
                               seconds / 1e9);
    llvm::outs() << llvm::formatv(
        kRow, seconds * 1e3, seconds / total, rate, step.ops, step.schedule,
        formatShape(step.shape), makePrintable(step.node));
  }
  llvm::outs() << llvm::formatv("{0,8:f3} in all\n", total * 1e3);
  return llvm::Error::success();
}
