//===- WeightsBlob.h - The constants of a compiled model ------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOCPU_WEIGHTSBLOB_H
#define QKIT_CONVERSION_QKITTOCPU_WEIGHTSBLOB_H

#include "qkit/Dialect/IR/QkitTypes.h"

#include <vector>

namespace qkit::cpu {

/// The constants of a model, in the order in which its kernels need them.
class WeightsBlob {
public:
  /// Appends `size` aligned zeros, and returns their offset.
  int64_t reserve(int64_t size, int64_t alignment);
  int64_t append(StringRef data, int64_t alignment);
  /// The bytes move when the blob grows.
  MutableArrayRef<char> getBytes() { return bytes; }

  /// Appends a tensor that is not copied until the end, since a table may have
  /// gigabytes. Only other such tensors may follow it.
  int64_t appendLast(const Tensor &tensor);

  /// Returns the blob in the memory that the model will run from, or null if
  /// there is not enough.
  mlir::DenseResourceElementsAttr finish(MLIRContext *context) const;

private:
  int64_t getSize() const;

  std::vector<char> bytes;
  SmallVector<std::pair<int64_t, Tensor>, 0> last;
};

} // namespace qkit::cpu

#endif // QKIT_CONVERSION_QKITTOCPU_WEIGHTSBLOB_H
