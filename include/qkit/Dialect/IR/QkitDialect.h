//===- QkitDialect.h - The dialect and its attributes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITDIALECT_H
#define QKIT_DIALECT_IR_QKITDIALECT_H

#include "qkit/Dialect/IR/QkitTypes.h"
#include "qkit/Numerics/Clipping.h"
#include "qkit/Numerics/Quality.h"
#include "qkit/Schedule/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/Dialect.h"

#include "qkit/Dialect/IR/QkitEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "qkit/Dialect/IR/QkitAttrs.h.inc"

#include "qkit/Dialect/IR/QkitDialect.h.inc"

namespace qkit {

using mlir::func::FuncOp;

/// The names of the dialect's discardable attributes.
inline constexpr llvm::StringLiteral kNameAttr = "qkit.name",
                                     kDimsAttr = "qkit.dims",
                                     kSameSizeAttr = "qkit.same_size",
                                     kMetadataAttr = "qkit.metadata",
                                     kExtentAttr = "qkit.extent",
                                     kObservedAttr = "qkit.observed",
                                     kChannelsAttr = "qkit.channels",
                                     kDistributionAttr = "qkit.distribution",
                                     kRangeAttr = "qkit.range",
                                     kUnroundedAttr = "qkit.unrounded",
                                     kBitsAttr = "qkit.bits",
                                     kGainsAttr = "qkit.gains",
                                     kOffsetsAttr = "qkit.offsets",
                                     kWeightBitsAttr = "qkit.weight_bits",
                                     kReasonAttr = "qkit.reason",
                                     kQualityAttr = "qkit.quality",
                                     kScheduleAttr = "qkit.schedule",
                                     kTargetAttr = "qkit.target",
                                     kChunkAttr = "qkit.chunk",
                                     kWorkspaceAttr = "qkit.workspace",
                                     kThreadMemoryAttr = "qkit.thread_memory",
                                     kWeightsAttr = "qkit.weights";

} // namespace qkit

#endif // QKIT_DIALECT_IR_QKITDIALECT_H
