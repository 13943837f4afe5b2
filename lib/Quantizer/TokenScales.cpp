//===- TokenScales.cpp - Choosing which tokens get scales -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "TokenScales.h"

#include "Sites.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/Transforms/FloatLayers.h"
#include "qkit/Engine/Excerpt.h"
#include "qkit/Support/Interruption.h"

using namespace mlir;
using namespace qkit;

static void annotate(Value tensor, const Levelling &levelling) {
  MLIRContext *context = tensor.getContext();
  auto convert = [&](ArrayRef<float> values) {
    return values.empty() ? nullptr : DenseF32ArrayAttr::get(context, values);
  };
  setAnnotation(tensor, kTokenScalesAttr,
                LevellingAttr::get(context, convert(levelling.centres),
                                   convert(levelling.gains), levelling.block));
}

llvm::Error qkit::chooseTokenScales(ModelIR &ir, Samples samples,
                                    const QuantizerOptions &options) {
  FuncOp function = ir.getFunction();
  bool isDynamic = options.activationScales == ActivationScales::Dynamic;
  if (!isDynamic && function.getOps<AttentionOp>().empty())
    return llvm::Error::success();
  if (options.activationScales == ActivationScales::Static ||
      options.passes.quantize.powerOfTwo ||
      options.passes.promote.activationBits > 8)
    return ir.run(buildExpansionPipeline);

  std::vector<Site> sites = findSites(function, [](MatMulOp) { return true; });
  if (sites.empty())
    return llvm::Error::success();
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (const Site &site : sites)
    excerpt.addOutput(excerpt.get(site.tensor));
  auto session = startSession(excerpt.finish(), options.threads);
  if (!session)
    return session.takeError();
  for (auto [index, sample] : llvm::enumerate(samples)) {
    Expected<SmallVector<Tensor>> values = (*session)->run(sample);
    if (!values)
      return values.takeError();
    for (auto [site, own] : llvm::zip_equal(sites, *values))
      site.keepTokens(own, samples.size());
    bool isDone = sites.front().hasEnoughTokens();
    options.report("sampling tokens", isDone ? samples.size() : index + 1,
                   samples.size());
    if (isDone)
      break;
  }

  for (auto [index, site] : llvm::enumerate(sites)) {
    auto layers = llvm::map_to_vector(
        site.readers, [](MatMulOp op) { return *readFloatLayer(op); });
    if (std::optional<Levelling> levelling =
            site.choose(layers, !isDynamic, options.hasNibbles ? 4 : 8))
      annotate(site.tensor, *levelling);
    if (llvm::Error error = checkInterruption())
      return error;
    options.report("choosing scales", index + 1, sites.size());
  }
  return llvm::Error::success();
}
