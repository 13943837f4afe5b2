//===- CountLayers.cpp - A pass of an outside project ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Pipelines/Pipelines.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace {
struct CountLayers : PassWrapper<CountLayers, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CountLayers)

  void runOnOperation() override {
    int count = 0;
    getOperation().walk([&](qkit::WeightedOp) { ++count; });
    llvm::outs() << "layers: " << count << "\n";
  }
};
} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  qkit::registerModelDialects(registry);
  MLIRContext context(registry);
  auto module = parseSourceFile<ModuleOp>(argc > 1 ? argv[1] : "-", &context);

  PassManager pm(&context);
  qkit::buildPreparePipeline(pm);
  pm.addPass(std::make_unique<CountLayers>());
  return module && succeeded(pm.run(*module)) ? 0 : 1;
}
