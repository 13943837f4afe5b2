//===- Lowering.h - From a model to the LLVM dialect ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_ENGINE_LOWERING_H
#define QKIT_ENGINE_LOWERING_H

#include "qkit/Engine/Model.h"
#include "qkit/Schedule/Target.h"

namespace qkit {

/// Returns the size of the batch in inputs of these shapes, or 1.
int64_t findBatch(const Model &model, ArrayRef<std::string> shapes);

/// Takes `ir` to planned kernels, for inputs of these shapes.
llvm::Error planKernels(ModelIR &ir, const Target &target,
                        ArrayRef<std::string> shapes, int64_t batch);

/// Takes those to the LLVM dialect, with the instructions of `machine`. For a
/// GPU, that leaves the host's part, and the kernels are returned as PTX.
Expected<std::string> lowerKernels(ModelIR &ir, const Target &machine);

} // namespace qkit

#endif // QKIT_ENGINE_LOWERING_H
