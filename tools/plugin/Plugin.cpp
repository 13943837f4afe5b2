//===- Plugin.cpp - The dialect and its passes in a stock mlir-opt --------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Quantizer/Passes.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qkit", QKIT_VERSION,
          [](mlir::DialectRegistry *registry) {
            qkit::registerModelDialects(*registry);
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qkit", QKIT_VERSION, [] {
            qkit::registerPassesAndPipelines();
            qkit::registerQuantizerPasses();
          }};
}
