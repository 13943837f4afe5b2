//===- TiedTables.h - Embeddings that a matmul shares ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_QUANTIZER_TIEDTABLES_H
#define QKIT_QUANTIZER_TIEDTABLES_H

#include "qkit/Dialect/IR/QkitOps.h"
#include "qkit/Numerics/Levelling.h"

namespace qkit {

/// Returns the plain lookups in a float table whose rows are the columns of the
/// weights of `op`.
SmallVector<GatherReduceOp> findTiedLookups(MatMulOp op);

/// Has such a lookup read the packed `weights` instead, and undo what
/// `ScaledTokens` and `levelling` did to them.
void readFromWeights(GatherReduceOp lookup, UnpackOp weights,
                     const Levelling &levelling);

} // namespace qkit

#endif // QKIT_QUANTIZER_TIEDTABLES_H
