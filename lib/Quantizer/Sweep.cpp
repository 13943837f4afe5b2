//===- Sweep.cpp - Running a model a piece at a time ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Sweep.h"

#include "qkit/Engine/Excerpt.h"

using namespace mlir;
using namespace qkit;

Sweep::Sweep(ModelIR &ir, Samples samples, ArrayRef<Value> wanted,
             ArrayRef<Value> results, int64_t threads)
    : ir(ir), samples(samples), threads(threads), values(samples.size()) {
  Block &body = ir.getFunction().front();
  DenseSet<Value> deep;
  for (Operation &op : body)
    if (isa<ContractionOp>(op) ||
        llvm::any_of(op.getOperands(),
                     [&](Value operand) { return deep.contains(operand); }))
      deep.insert_range(op.getResults());

  // A size is computed again wherever it is used, and so needs its tensor
  // there.
  DenseMap<Value, Operation *> uses;
  auto note = [&](Value value, Operation *user) {
    Operation *&last = uses[value];
    if (!last || last->isBeforeInBlock(user))
      last = user;
  };
  for (Value tensor : wanted)
    for (Operation *user : tensor.getUsers())
      note(tensor, user);
  for (Value tensor : results)
    note(tensor, body.getTerminator());
  for (Operation &op : llvm::reverse(body)) {
    for (Value result : op.getResults()) {
      Operation *last = uses.lookup(result);
      if (!last)
        continue;
      for (Value operand : op.getOperands())
        note(operand, isSizeOp(&op) ? last : &op);
      if (isTensor(result) && deep.contains(result))
        lastUses[result] = last;
    }
  }
}

llvm::Error Sweep::startPiece(Operation *end, ArrayRef<Value> exposed) {
  session.reset();
  Excerpt excerpt(ir);
  excerpt.keepInputs();
  for (Value tensor : live)
    excerpt.replace(tensor, excerpt.addInput(tensor.getType()));
  for (Value tensor : exposed)
    excerpt.addOutput(excerpt.get(tensor));

  live.clear();
  for (auto [tensor, last] : llvm::reverse(lastUses))
    if (tensor.getDefiningOp()->isBeforeInBlock(end) &&
        !last->isBeforeInBlock(end) && !end->hasTrait<OpTrait::IsTerminator>())
      excerpt.addOutput(excerpt.get(live.emplace_back(tensor)));
  return startSession(excerpt.finish(), threads).moveInto(session);
}

Expected<SmallVector<Tensor>> Sweep::run(size_t sample, bool advances) {
  SmallVector<Tensor> inputs(samples[sample]);
  inputs.append(values[sample]);
  Expected<SmallVector<Tensor>> outputs = session->run(inputs);
  if (!outputs)
    return outputs;
  if (advances)
    values[sample].assign(ArrayRef(*outputs).take_back(live.size()));
  outputs->pop_back_n(live.size());
  return outputs;
}
