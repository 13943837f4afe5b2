//===- RowChain.cpp - Kernels that pass rows in registers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "RowChain.h"

using namespace mlir;
using namespace qkit;
using namespace qkit::codegen;
using Piece = Row::Piece;

RowChain::RowChain(ArrayRef<KernelContext *> kernels) {
  for (KernelContext *context : kernels) {
    Step &step = steps.emplace_back(context, std::nullopt, Epilogue(*context));
    if (auto op = dyn_cast<AxisOp>(context->kernel.getAnchor()))
      step.function.emplace(*context, op);
    if (!streams(context->kernel))
      step.result = context->getResultView();
  }
}

static bool isReduced(Value tensor, const Row &row) {
  return getShape(tensor).back() != row.length.getStaticOrDynamic();
}

RowChain::Held RowChain::compute(const WarpRow &row, ArrayRef<Piece> pieces,
                                 ValueRange products) const {
  CodeBuilder &b = row.b;
  Piece folded = row.getFoldedPiece();
  Held held;
  auto load = [&](const Step &step) {
    KernelOp kernel = step.context->kernel;
    if (isa<AxisOp, HadamardOp>(kernel.getAnchor())) {
      Value argument = kernel.getAnchor()->getOperand(0);
      if (Values &input = held[kernel.getInputFor(argument)]; input.empty())
        for (const Piece &piece : pieces)
          input.push_back(
              step.context->getView(argument).load(b, row.getLanes(piece)));
    }
    return llvm::map_to_vector<0>(
        isReduced(kernel, row) ? ArrayRef(folded) : pieces,
        [&](const Piece &piece) {
          return step.epilogue.load(row.getLanes(piece));
        });
  };
  // Where registers allow, the kernels wait for their operands all at once.
  // Loads of what the group itself computes are left without a use.
  constexpr int64_t kMostLoadedEarly = 32;
  SmallVector<SmallVector<Epilogue::Vectors, 0>, 0> loaded;
  if (std::ssize(pieces) * pieces.front().count <= kMostLoadedEarly)
    loaded = llvm::map_to_vector<0>(steps, load);

  for (size_t i = 0; i < steps.size(); ++i) {
    const Step &step = steps[i];
    if (loaded.size() == i)
      loaded.push_back(load(step));
    KernelOp kernel = step.context->kernel;
    auto getHeld = [&](Value argument, const Piece &piece) -> Value {
      auto found = held.find(kernel.getInputFor(argument));
      if (found == held.end())
        return {};
      return isReduced(argument, row)
                 ? b.shuffle(found->second, Shape(piece.count, 0))
                 : found->second[piece.number];
    };
    Values results;
    auto finish = [&](const Piece &piece, Value values) {
      Epilogue::Vectors &operands = loaded[i][piece.number];
      for (Value argument : kernel.getBody()->getArguments())
        if (Value own = getHeld(argument, piece))
          operands[argument] = own;
      // Floats that leave the model come as their bits.
      results.push_back(b.reinterpret(
          step.epilogue.compute(row.getLanes(piece), values, operands),
          b.getScalarType(getElementKind(kernel))));
    };

    if (step.function) {
      Value argument = kernel.getAnchor()->getOperand(0);
      step.function->emit(
          row, [&](const Piece &piece) { return getHeld(argument, piece); },
          finish);
    } else if (auto op = dyn_cast<HadamardOp>(kernel.getAnchor())) {
      for (auto [piece, values] : llvm::zip_equal(
               pieces, row.transform(held.at(kernel.getInputFor(op.getInput())),
                                     op.getBlockAttr().getInt())))
        finish(piece, values);
    } else if (isReduced(kernel, row)) {
      finish(folded, {});
    } else {
      for (const Piece &piece : pieces)
        finish(piece,
               i == 0 && !products.empty() ? products[piece.number] : Value());
    }
    held[kernel] = results;
  }
  return held;
}

void RowChain::store(const WarpRow &row, ArrayRef<Piece> pieces,
                     const Held &held) const {
  Piece folded = row.getFoldedPiece();
  for (const Step &step : steps) {
    if (!step.result)
      continue;
    Value tensor = step.context->kernel;
    for (auto [piece, values] :
         llvm::zip_equal(isReduced(tensor, row) ? ArrayRef(folded) : pieces,
                         held.at(tensor)))
      row.where(piece.exists, [&] {
        step.result->store(row.b, row.getLanes(piece), values);
      });
  }
}
