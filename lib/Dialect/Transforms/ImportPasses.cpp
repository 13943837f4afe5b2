//===- ImportPasses.cpp - Tidy a graph that came node by node -------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "ImportPatterns.h"
#include "qkit/Dialect/Transforms/Rewriting.h"

#include "qkit/Dialect/Transforms/Passes.h"

namespace qkit {
#define GEN_PASS_DEF_RAISEIDIOMSPASS
#define GEN_PASS_DEF_SIMPLIFYMOVESPASS
#include "qkit/Dialect/Transforms/Passes.h.inc"
} // namespace qkit

using namespace mlir;
using namespace qkit;

namespace {
struct SimplifyMoves : qkit::impl::SimplifyMovesPassBase<SimplifyMoves> {
  void runOnOperation() override {
    // The others would rearrange the indices that these look for. They rely on
    // all that the model requires of its sizes.
    RewritePatternSet gathers(&getContext());
    SizeAnalysis required;
    populateFoldGatherPatterns(gathers, required);
    if (failed(required.analyze(getOperation())) ||
        failed(applyTopDown(getOperation(), std::move(gathers), &required)))
      return signalPassFailure();

    SizeAnalysis analysis;
    RewritePatternSet sinking(&getContext());
    populateFoldPadPatterns(sinking, analysis);
    populateMoveCodesPatterns(sinking);
    populateSinkBroadcastPatterns(sinking, analysis);
    populateSinkReshapePatterns(sinking, analysis);
    // These would hide a squeeze from those, so they come afterwards.
    RewritePatternSet composing(&getContext());
    populateComposeMovePatterns(composing, analysis);
    if (failed(applyTopDown(getOperation(), std::move(sinking), &analysis)) ||
        failed(applyTopDown(getOperation(), std::move(composing), &analysis)))
      signalPassFailure();
  }
};

struct RaiseIdioms : qkit::impl::RaiseIdiomsPassBase<RaiseIdioms> {
  void runOnOperation() override {
    RewritePatternSet selects(&getContext());
    populateFoldSelectPatterns(selects);
    // A step would hide its comparison from those, so it comes afterwards.
    SizeAnalysis analysis;
    RewritePatternSet idioms(&getContext());
    populateFormBagPatterns(idioms, analysis);
    populateFormNormalizePatterns(idioms);
    populateFormSignCodePatterns(idioms);
    populateFormStepPatterns(idioms);
    populateRaiseLoopPatterns(idioms, analysis);
    populateSimplifySegmentPatterns(idioms, analysis);
    if (failed(applyTopDown(getOperation(), std::move(selects))) ||
        failed(applyTopDown(getOperation(), std::move(idioms), &analysis)))
      signalPassFailure();
  }
};
} // namespace
