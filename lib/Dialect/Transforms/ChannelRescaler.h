//===- ChannelRescaler.h - Moves scales between layers --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_TRANSFORMS_CHANNELRESCALER_H
#define QKIT_DIALECT_TRANSFORMS_CHANNELRESCALER_H

#include "qkit/Dialect/IR/ModelFunction.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace qkit {

/// Returns whether `op` multiplies by a constant that is the same for all
/// pixels.
bool scalesChannels(Operation *op);

/// Changes the units of channels, and not the function that a float model
/// computes.
///
/// Relu, pooling and the like commute with a positive factor for each channel,
/// and an addition needs one factor for both of its operands. So the channels
/// of all tensors fall into classes that must change together. A class is
/// *free* if only layers write and read it in the end: dividing the writers'
/// weights by a factor and multiplying the readers' by it then changes nothing
/// else. In a ResNet, the channel `c` of every tensor along one stage's skip
/// path is one free class. An op that `scalesChannels` is a writer too.
class ChannelRescaler {
public:
  /// Two layers with nothing between them but a chain of such ops, each the
  /// only user of the one before.
  struct Pair {
    WeightedOp first, second;
  };

  explicit ChannelRescaler(FuncOp function);

  size_t countClasses() const { return isFixed.size(); }
  /// Returns the class of each channel of `tensor`, or none if it has no
  /// channels.
  ArrayRef<unsigned> getClasses(Value tensor) const;
  /// In the order of their second layers.
  SmallVector<Pair> findPairs() const;

  /// Returns the current parameters of a layer, or null if they cannot change.
  const FloatLayer *getLayer(Operation *op) const;
  /// Returns the current ranges of a tensor's channels, if they are known.
  std::vector<Range> getRanges(Value tensor) const;

  /// Divides each free class by its factor.
  void rescale(ArrayRef<float> factors);

  /// Writes the new weights, limits and annotations to the IR.
  void commit();

private:
  void link(Operation *op, llvm::IntEqClasses &equal,
            SmallVector<Value> &fixed);
  bool hasChanged(Value tensor) const;
  void updateAnnotations(Value tensor);
  void updateLimit(Operation *op);
  void updateFactors(MulOp op);

  FuncOp function;
  llvm::MapVector<Operation *, FloatLayer> layers;
  llvm::DenseMap<Value, std::vector<unsigned>> classes;
  std::vector<bool> isFixed;
  /// By class: the former value is `gain * value`.
  std::vector<double> gains;
};

} // namespace qkit

#endif // QKIT_DIALECT_TRANSFORMS_CHANNELRESCALER_H
