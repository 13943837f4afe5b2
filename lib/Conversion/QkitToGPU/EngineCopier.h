//===- EngineCopier.h - Gathering pixels with a tensor map ----------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_CONVERSION_QKITTOGPU_ENGINECOPIER_H
#define QKIT_CONVERSION_QKITTOGPU_ENGINECOPIER_H

#include "StageLoader.h"

namespace qkit::codegen {

/// Returns the map of a layer's pixels, or nothing if they are past the limits
/// of a tensor map.
std::optional<cuda::PixelMap> describePixels(KernelContext &context, LayerOp op,
                                             const Layer &layer,
                                             const MmaLayout &layout);

/// Has the copy engine gather a stage's pixels. In images, it goes on from the
/// first window to the next lines and samples by itself, and one copy takes one
/// tap of all those windows.
class EngineCopier {
public:
  EngineCopier(const StageLoader::Product &product, const cuda::PixelMap &map);

  /// Fetches the map itself, which the first copy would have to wait for.
  void prefetchMap() const;
  /// Returns the coordinates of a task's first window, from the innermost axis
  /// out.
  Values locate(const ProductTasks::Task &task) const;
  /// One thread calls this, and `barrier` counts the bytes.
  void copy(ValueRange location, Index stage, Value slot, Value barrier) const;

private:
  CodeBuilder &b;
  cuda::PixelMap map;
  std::optional<Window> window;
  const MmaLayout &layout;
  const ProductTasks &tasks;
  Value encoded;
};

} // namespace qkit::codegen

#endif // QKIT_CONVERSION_QKITTOGPU_ENGINECOPIER_H
