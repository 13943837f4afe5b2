//===- WeightsBlob.h - The constants of a compiled model ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_KERNELS_WEIGHTSBLOB_H
#define QKIT_CONVERSION_KERNELS_WEIGHTSBLOB_H

#include "qkit/Dialect/IR/QkitOps.h"

namespace qkit::codegen {

/// The constants of a model, and then its kernels' parameters in the order in
/// which they are needed.
class WeightsBlob {
public:
  /// Appends a tensor that is not copied until the end, since a table may have
  /// gigabytes. All of these come first.
  int64_t appendConstant(const Tensor &tensor);

  /// Appends `size` aligned zeros, and returns their offset.
  int64_t reserve(int64_t size, int64_t alignment);
  int64_t append(StringRef data, int64_t alignment);
  /// Returns what was reserved from `offset` on. It moves when the blob grows.
  MutableArrayRef<char> getBytes(int64_t offset) {
    return MutableArrayRef(bytes).drop_front(offset - constantBytes);
  }

  /// Returns the blob in the memory that the model will run from, or null if
  /// there is not enough.
  mlir::DenseResourceElementsAttr finish(MLIRContext *context) const;

private:
  SmallVector<Tensor, 0> constants;
  int64_t constantBytes = 0;
  std::vector<char> bytes;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_KERNELS_WEIGHTSBLOB_H
