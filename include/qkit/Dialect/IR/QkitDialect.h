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

/// Returns the case called `keyword` of the enum that `op` takes as its
/// attribute `name`, or null if there is none.
mlir::Attribute symbolizeEnumAttr(mlir::OperationName op, mlir::StringAttr name,
                                  StringRef keyword);
/// Returns the keyword of a case of any of the dialect's enums, or else "".
StringRef stringifyEnumAttr(mlir::Attribute attribute);

/// The names of the dialect's discardable attributes.
inline constexpr llvm::StringLiteral
    kNameAttr = "qkit.name",
    kDimsAttr = "qkit.dims", kSameSizeAttr = "qkit.same_size",
    kFedByAttr = "qkit.fed_by", kInitialAttr = "qkit.initial",
    kMetadataAttr = "qkit.metadata", kExtentAttr = "qkit.extent",
    kObservedAttr = "qkit.observed", kChannelsAttr = "qkit.channels",
    kDistributionAttr = "qkit.distribution", kRangeAttr = "qkit.range",
    kUnroundedAttr = "qkit.unrounded", kBitsAttr = "qkit.bits",
    kTokenScalesAttr = "qkit.token_scales", kGainsAttr = "qkit.gains",
    kOffsetsAttr = "qkit.offsets", kWeightBitsAttr = "qkit.weight_bits",
    kReasonAttr = "qkit.reason", kPartsAttr = "qkit.parts",
    kQualityAttr = "qkit.quality", kScheduleAttr = "qkit.schedule",
    kPreferredAttr = "qkit.preferred", kTargetAttr = "qkit.target",
    kChunkAttr = "qkit.chunk", kWorkspaceAttr = "qkit.workspace",
    kThreadMemoryAttr = "qkit.thread_memory", kSegmentsAttr = "qkit.segments",
    kWeightsAttr = "qkit.weights", kSharedAttr = "qkit.shared";

} // namespace qkit

#endif // QKIT_DIALECT_IR_QKITDIALECT_H
