//===- Sweep.h - Running a model a piece at a time ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_SWEEP_H
#define QKIT_QUANTIZER_SWEEP_H

#include "Samples.h"

namespace qkit {

/// Takes some samples through a float model, one piece of its graph after
/// another. Only one piece is compiled at a time, and only the tensors that
/// cross to the next are kept. So the memory that it needs beside the model
/// does not grow with the model's depth.
class Sweep {
public:
  /// Nothing is computed but the `wanted` tensors, each by the piece that ends
  /// before its last reader, and the `results`, by the last piece.
  Sweep(ModelIR &ir, Samples samples, ArrayRef<Value> wanted,
        ArrayRef<Value> results, int64_t threads);

  /// Compiles the piece that goes from the last one's end to just before `end`.
  /// It gives the `exposed` tensors, which are computed by then.
  llvm::Error startPiece(Operation *end, ArrayRef<Value> exposed);

  /// Returns those tensors for a sample. With `advances`, the sample moves on
  /// to the next piece, and each must before that starts.
  Expected<SmallVector<Tensor>> run(size_t sample, bool advances);

private:
  ModelIR &ir;
  Samples samples;
  int64_t threads;

  /// For each tensor that follows from a layer, the last op that needs it. Any
  /// other, such as a mask, is cheap and is computed again in each piece.
  llvm::MapVector<Value, Operation *> lastUses;

  std::unique_ptr<Session> session;

  /// The tensors that the piece leaves for later ones, and by sample their
  /// values.
  SmallVector<Value> live;
  std::vector<SmallVector<Tensor>> values;
};

} // namespace qkit

#endif // QKIT_QUANTIZER_SWEEP_H
