//===- Passes.cpp - Passes that run a model -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Quantizer/Passes.h"

#include "Phases.h"

#include "qkit/Quantizer/Keywords.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"

namespace qkit {
#define GEN_PASS_DEF_ATTACHSTATISTICSPASS
#define GEN_PASS_DEF_LEVELPASS
#define GEN_PASS_DEF_REFINEPASS
#define GEN_PASS_REGISTRATION
#include "qkit/Quantizer/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

/// The quantizer compiles parts of a model, so it works in contexts of its own.
static OwningOpRef<ModuleOp> copyInto(MLIRContext *context, ModuleOp module) {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (failed(writeBytecodeToFile(module, stream)))
    return {};

  // The reader needs its blobs aligned.
  return parseSourceString<ModuleOp>(Tensor::copyBytes(bytes).getBytes(),
                                     context);
}

static Expected<Model> toModel(ModuleOp module) {
  ModelIR ir;
  OwningOpRef<ModuleOp> copy = copyInto(ir.getContext(), module);
  return copy ? ir.freeze(*copy) : ir.takeError();
}

static Expected<std::optional<Model>> transform(ModuleOp module, Phase phase,
                                                const Keywords &keywords,
                                                StringRef path) {
  Expected<QuantizerOptions> options = keywords.resolve();
  if (!options)
    return options.takeError();
  if (path.empty())
    return makeError("the quantizer needs the option statistics=FILE");
  Expected<Statistics> statistics = Statistics::load(path);
  if (!statistics)
    return statistics.takeError();
  if (statistics->getKept().empty())
    return makeError(
        "'{0}' holds no samples; write it with qkit calibrate --samples", path);
  Expected<Model> model = toModel(module);
  if (!model)
    return model.takeError();

  // A later phase sees what the options have done already.
  if (phase == Phase::Attach)
    if (llvm::Error error = keywords.refuseUnused(*model, /*hasData=*/true))
      return error;
  return runPhase(phase, *model, *statistics, *options);
}

static bool hasNames(ModuleOp module) {
  auto stopIfNamed = [](Operation *op) {
    return isa<NameLoc>(op->getLoc()) ? WalkResult::interrupt()
                                      : WalkResult::advance();
  };
  return module.walk(stopIfNamed).wasInterrupted();
}

static LogicalResult runOn(ModuleOp module, Phase phase, StringRef pass,
                           const Keywords &keywords, StringRef path) {
  Expected<std::optional<Model>> result =
      transform(module, phase, keywords, path);
  if (!result) {
    InFlightDiagnostic error =
        emitError(module.getLoc(), llvm::toString(result.takeError()));
    if (phase == Phase::Attach && !hasNames(module))
      error.attachNote() << "the model has no names; printing keeps them only "
                            "with --mlir-print-debuginfo";
    return error;
  }
  if (!*result) {
    emitRemark(module.getLoc())
        << pass << " leaves this model to qkit-refine, which needs its source";
    return success();
  }
  OwningOpRef<ModuleOp> copy =
      copyInto(module.getContext(), ModelIR(**result).getModule());
  if (!copy)
    return failure();
  module.getBodyRegion().takeBody(copy->getBodyRegion());
  module->setDiscardableAttrs((*copy)->getDiscardableAttrDictionary());
  return success();
}

namespace {
template <typename Base, Phase kPhase>
class PhasePass : public Base {
public:
  using Base::Base;

private:
  Keywords getKeywords() const {
    Keywords keywords;
    keywords.activationBits = this->activationBits;
    keywords.weightBits = this->weightBits;
    if (!this->scales.empty())
      keywords.scales = this->scales.getValue();
    keywords.embeddingBits = this->embeddingBits
                                 ? std::optional<int>(this->embeddingBits)
                                 : std::nullopt;
    keywords.embeddingSearch = this->embeddingSearch;
    keywords.signOfZero = this->signOfZero;
    keywords.perChannel = this->perChannel;
    keywords.powerOfTwo = this->powerOfTwo;
    keywords.clip = this->clip.getValue();
    keywords.equalize = this->equalize;
    keywords.promote = this->promote;
    keywords.biasCorrection = this->biasCorrection;
    keywords.errorFeedback = this->errorFeedback;
    keywords.include.assign(this->include.begin(), this->include.end());
    keywords.exclude.assign(this->exclude.begin(), this->exclude.end());
    if (this->minSqnr != 0)
      keywords.minSqnr = this->minSqnr.getValue();
    keywords.threads = this->threads;
    return keywords;
  }

  void runOnOperation() override {
    if (failed(runOn(this->getOperation(), kPhase, this->getArgument(),
                     getKeywords(), this->statistics)))
      this->signalPassFailure();
  }
};

struct AttachStatistics
    : PhasePass<qkit::impl::AttachStatisticsPassBase<AttachStatistics>,
                Phase::Attach> {
  using PhasePass::PhasePass;
};
struct Level : PhasePass<qkit::impl::LevelPassBase<Level>, Phase::Level> {
  using PhasePass::PhasePass;
};
struct Refine : PhasePass<qkit::impl::RefinePassBase<Refine>, Phase::Refine> {
  using PhasePass::PhasePass;
};
} // namespace

void qkit::registerQuantizerPasses() {
  registerQkitQuantizerPasses();
  auto build = [](OpPassManager &pm, StringRef options,
                  function_ref<LogicalResult(const Twine &)> refuse) {
    std::array passes = {createAttachStatisticsPass(), createLevelPass(),
                         createRefinePass()};
    for (std::unique_ptr<Pass> &pass : passes) {
      if (failed(pass->initializeOptions(options, refuse)))
        return failure();
      pm.addPass(std::move(pass));
    }
    return success();
  };
  registerPassPipeline(
      "qkit-quantize-model",
      "Quantize as qkit.quantize does, with the options of qkit-refine", build,
      [](function_ref<void(const mlir::detail::PassOptions &)>) {});
}
