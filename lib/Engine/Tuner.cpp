//===- Tuner.cpp - Trials of a GPU's schedules ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/Tuner.h"

#include "qkit/Engine/Program.h"
#include "qkit/Support/Interruption.h"

#include "llvm/ADT/BitVector.h"

using namespace qkit;

namespace {

struct Trial {
  SmallVector<Tensor> outputs;
  std::vector<double> layerSeconds;
  NamedSchedules schedules;
};

} // namespace

static auto getFields(const Schedule &schedule) {
  auto [algorithm, pixels, vectors, lines, tiles, blocks, splits, slots,
        stageBytes] = schedule;
  return std::tuple(algorithm, pixels, vectors, lines, tiles, blocks, splits,
                    slots, stageBytes);
}

static Expected<Trial> runTrial(const Model &model,
                                const CompileRequest &request,
                                ArrayRef<Tensor> inputs, ThreadPool &pool) {
  constexpr double kSeconds = 0.05;
  if (llvm::Error error = checkInterruption())
    return error;
  Expected<ProgramImage> image = compileModel(model, request);
  if (!image)
    return image.takeError();
  if (!image->info.signature.measure(inputs))
    return makeError("the inputs are too large for a GPU");
  WeightPool weights;
  auto program = Program::load(model, *image, weights);
  if (!program)
    return program.takeError();

  Trial trial;
  if (llvm::Error error =
          (*program)->run(inputs, pool, {}).moveInto(trial.outputs))
    return error;
  auto seconds = (*program)->profile(inputs, pool, kSeconds);
  if (!seconds)
    return seconds.takeError();
  for (auto [step, time] : llvm::zip_equal(image->info.steps, *seconds))
    if (step.isScheduled)
      trial.layerSeconds.push_back(time);
  trial.schedules = image->info.schedules;
  return trial;
}

/// Fails unless the trial gives the outputs of the `first`.
static Expected<Trial> repeatTrial(const Trial &first, const Model &model,
                                   const CompileRequest &request,
                                   ArrayRef<Tensor> inputs, ThreadPool &pool) {
  Expected<Trial> trial = runTrial(model, request, inputs, pool);
  if (!trial)
    return trial;
  for (auto [own, expected] : llvm::zip_equal(trial->outputs, first.outputs))
    if (own.getBytes() != expected.getBytes())
      return makeError(
          "the schedules of rank {0:$[,]} changed an output, which "
          "is a bug in qkit; please report it with `qkit check`",
          llvm::iterator_range(request.ranks));
  return trial;
}

Expected<Tuning> qkit::tuneSchedules(const Model &model,
                                     CompileRequest &request,
                                     ArrayRef<Tensor> inputs, ThreadPool &pool,
                                     unsigned trials) {
  // A smaller gain is likely to be noise.
  constexpr double kMostShare = 0.98;
  if (llvm::any_of(inputs, [](const Tensor &input) {
        return !input.getShape().empty() && input.getShape().front() == 0;
      }))
    return makeError("cannot tune on an empty batch");
  request.ranks = {0};
  Expected<Trial> first = runTrial(model, request, inputs, pool);
  if (!first)
    return first.takeError();
  std::vector<double> best = first->layerSeconds;
  SmallVector<unsigned> ranks(best.size(), 0);

  // A layer is done when its list of schedules comes round to the first again.
  llvm::BitVector isDone(best.size());
  for (unsigned rank = 1; rank < trials && !isDone.all(); ++rank) {
    request.ranks = {rank};
    Expected<Trial> trial = repeatTrial(*first, model, request, inputs, pool);
    if (!trial)
      return trial.takeError();
    for (auto [layer, seconds] : llvm::enumerate(trial->layerSeconds)) {
      if (getFields(trial->schedules[layer].second) ==
          getFields(first->schedules[layer].second))
        isDone.set(layer);
      if (!isDone[layer] && seconds < kMostShare * best[layer]) {
        best[layer] = seconds;
        ranks[layer] = rank;
      }
    }
  }

  request.ranks = ranks;
  if (llvm::Error error =
          repeatTrial(*first, model, request, inputs, pool).takeError())
    return error;
  return Tuning{std::ssize(ranks), std::ssize(ranks) - llvm::count(ranks, 0U),
                llvm::sum_of(first->layerSeconds), llvm::sum_of(best)};
}
