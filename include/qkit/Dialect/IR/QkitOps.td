//===- QkitOps.td - All ops -----------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#ifndef QKIT_DIALECT_IR_QKITOPS_TD
#define QKIT_DIALECT_IR_QKITOPS_TD

include "qkit/Dialect/IR/AxisOps.td"
include "qkit/Dialect/IR/BinaryOps.td"
include "qkit/Dialect/IR/ControlOps.td"
include "qkit/Dialect/IR/DataOps.td"
include "qkit/Dialect/IR/IndexingOps.td"
include "qkit/Dialect/IR/KernelOps.td"
include "qkit/Dialect/IR/LayerOps.td"
include "qkit/Dialect/IR/MathOps.td"
include "qkit/Dialect/IR/PackedOps.td"
include "qkit/Dialect/IR/PointwiseOps.td"
include "qkit/Dialect/IR/RankingOps.td"
include "qkit/Dialect/IR/RecurrentOps.td"
include "qkit/Dialect/IR/SizeOps.td"
include "qkit/Dialect/IR/TableOps.td"
include "qkit/Dialect/IR/TransformerOps.td"

#endif // QKIT_DIALECT_IR_QKITOPS_TD
