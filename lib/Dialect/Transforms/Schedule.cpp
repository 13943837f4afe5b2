//===- Schedule.cpp - Record schedules ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/Extents.h"
#include "qkit/Dialect/IR/Origin.h"
#include "qkit/Dialect/Transforms/KernelAnalysis.h"
#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// Returns whether the model is one kernel that works on the caller's buffers,
/// so that chunks would keep nothing in cache.
static bool needsNoWorkspace(FuncOp function) {
  auto kernel = getReturned(function).front().getDefiningOp<KernelOp>();
  return kernel && llvm::hasSingleElement(function.getOps<KernelOp>()) &&
         !isa_and_present<ContractionOp>(kernel.getAnchor());
}

static int64_t chooseChunkFor(FuncOp function, const Target &target,
                              KernelSizes &sizes) {
  if (sizes.hasBatch() && needsNoWorkspace(function))
    return kWholeBatch;
  int64_t largest = 0;
  for (Value tensor : getTensors(function))
    if (Size count = multiply(sizes.getSizes(tensor));
        count.dependsOn(KernelSizes::kBatch))
      largest = std::max(largest, KernelSizes::estimate(count, 1) *
                                      getElementSize(getElementKind(tensor)));
  // Most sentences are far shorter than the estimate, and share the weights.
  if (llvm::any_of(function.getOps<KernelOp>(), [](KernelOp kernel) {
        auto op = dyn_cast_if_present<AttentionOp>(kernel.getAnchor());
        return op && op.getLengths();
      }))
    largest = llvm::divideCeilSigned(largest, 2);
  int64_t weights = 0;
  for (KernelOp kernel : function.getOps<KernelOp>())
    weights += countWeightBytes(kernel);
  return largest ? chooseChunk(target, {largest, weights}) : 1;
}

static SmallVector<Schedule, 0> getPreferred(KernelOp kernel) {
  SmallVector<Schedule, 0> schedules;
  if (auto all =
          kernel->getParentOp()->getAttrOfType<DictionaryAttr>(kPreferredAttr))
    if (auto list = all.getAs<ArrayAttr>(Origin::get(kernel.getLoc()).node))
      for (ScheduleAttr schedule : list.getAsRange<ScheduleAttr>())
        schedules.push_back(schedule.getValue());
  return schedules;
}

namespace {
struct ScheduleKernels : qkit::impl::SchedulePassBase<ScheduleKernels> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<KernelSizes> sizes = verifyCompilable(getOperation());
    if (failed(sizes) || failed(schedule(getOperation(), *sizes)))
      signalPassFailure();
  }

  LogicalResult schedule(FuncOp function, KernelSizes &sizes) {
    Expected<const Target &> found = lookUpTarget(target);
    if (!found)
      return emitError(function.getLoc(), llvm::toString(found.takeError()));
    Builder builder(&getContext());
    function->setAttr(kTargetAttr, builder.getStringAttr(found->name));
    if (!function->hasAttr(kChunkAttr))
      function->setAttr(kChunkAttr, builder.getI64IntegerAttr(chooseChunkFor(
                                        function, *found, sizes)));
    int64_t samples = countUsualSamples(*found, getChunk(function), batch);

    SmallVector<KernelOp> open;
    std::vector<ScheduleChoice> choices;
    size_t layers = 0;
    for (KernelOp kernel : function.getOps<KernelOp>()) {
      auto op = dyn_cast_if_present<LayerOp>(kernel.getAnchor());
      if (!op || findPackedWeights(op))
        continue;
      Layer layer = describeLayer(op, sizes, samples);
      ScheduleAttr given = kernel.getScheduleAttr();
      size_t number = layers++;
      if (!given && found->isGpu() && !ranks.empty()) {
        std::vector<Schedule> all = listGpuSchedules(layer, *found);
        unsigned rank = ranks[std::min(number, ranks.size() - 1)];
        kernel.setScheduleAttr(
            ScheduleAttr::get(&getContext(), all[rank % all.size()]));
      } else if (!given) {
        open.push_back(kernel);
        choices.push_back(findSchedules(layer, *found, getPreferred(kernel)));
      } else if (llvm::Error error =
                     checkAlgorithm(given.getAlgorithm(), layer, *found)) {
        return kernel.emitOpError("cannot keep its schedule: ")
               << llvm::toString(std::move(error));
      }
    }
    for (auto [kernel, schedule] :
         llvm::zip_equal(open, chooseSchedules(choices)))
      kernel.setScheduleAttr(ScheduleAttr::get(&getContext(), schedule));
    function->removeAttr(kPreferredAttr);
    return success();
  }
};
} // namespace
