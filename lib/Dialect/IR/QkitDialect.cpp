//===- QkitDialect.cpp - The dialect --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitDialect.h"

#include "qkit/Dialect/IR/QkitOps.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace qkit;

#include "qkit/Dialect/IR/QkitDialect.cpp.inc"

namespace {
/// Hundreds of per-channel scales would bury the ops that use them.
struct QkitAsmInterface : OpAsmDialectInterface {
  using OpAsmDialectInterface::getAlias;
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (!getQuantizedAxis(type))
      return AliasResult::NoAlias;
    os << "per_axis";
    return AliasResult::OverridableAlias;
  }
};

/// An attribute is stored as text unless it is encoded here, and the histograms
/// of a calibrated model would take seconds to print and to parse.
struct QkitBytecodeInterface : BytecodeDialectInterface {
  explicit QkitBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  static constexpr uint64_t kDistribution = 0;

  LogicalResult writeAttribute(Attribute attribute,
                               DialectBytecodeWriter &writer) const override {
    auto distribution = dyn_cast<DistributionAttr>(attribute);
    if (!distribution)
      return failure();
    writer.writeVarInt(kDistribution);
    writer.writeAttribute(distribution.getAverage());
    writer.writeAttribute(distribution.getMean());
    writer.writeAttribute(distribution.getDeviation());
    writer.writeAttribute(distribution.getValues());
    writer.writeAttribute(distribution.getCounts());
    writer.writeOptionalAttribute(distribution.getRunnersUp());
    return success();
  }

  Attribute readAttribute(DialectBytecodeReader &reader) const override {
    uint64_t kind = 0;
    RangeAttr average;
    FloatAttr mean, deviation;
    DenseF32ArrayAttr values, runnersUp;
    DenseI64ArrayAttr counts;
    if (failed(reader.readVarInt(kind)) || kind != kDistribution ||
        failed(reader.readAttribute(average)) ||
        failed(reader.readAttribute(mean)) ||
        failed(reader.readAttribute(deviation)) ||
        failed(reader.readAttribute(values)) ||
        failed(reader.readAttribute(counts)) ||
        failed(reader.readOptionalAttribute(runnersUp)))
      return {};
    return DistributionAttr::getChecked([&] { return reader.emitError(); },
                                        getContext(), average, mean, deviation,
                                        values, counts, runnersUp);
  }
};
} // namespace

void QkitDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "qkit/Dialect/IR/QkitOps.cpp.inc"
      >();
  addInterfaces<QkitAsmInterface, QkitBytecodeInterface>();
}

/// Returns whether `value` has `perChannel` finite floats for each channel.
static bool isByChannel(Attribute value, Type type, int64_t perChannel) {
  auto floats = dyn_cast<DenseF32ArrayAttr>(value);
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  return floats && tensor && tensor.getRank() > 0 &&
         floats.size() % perChannel == 0 &&
         floats.size() / perChannel == tensor.getShape().back() &&
         llvm::all_of(floats.asArrayRef(),
                      [](float x) { return std::isfinite(x); });
}

static bool levelsChannels(Attribute value, Type type) {
  auto levelling = dyn_cast<LevellingAttr>(value);
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  auto fits = [&](Attribute floats) {
    return !floats || isByChannel(floats, type, 1);
  };
  return levelling && tensor && tensor.getRank() > 0 &&
         tensor.getShape().back() > 0 &&
         tensor.getShape().back() % levelling.getBlock() == 0 &&
         fits(levelling.getCentres()) && fits(levelling.getGains());
}

static bool arePairsInOrder(ArrayRef<float> bounds) {
  for (; !bounds.empty(); bounds = bounds.drop_front(2))
    if (bounds[0] > bounds[1])
      return false;
  return true;
}

static bool areAxes(Attribute value, Type type) {
  auto axes = dyn_cast<DenseI64ArrayAttr>(value);
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  return axes && tensor && llvm::all_of(axes.asArrayRef(), [&](int64_t axis) {
           return axis >= 0 && axis < tensor.getRank();
         });
}

static bool holdsElements(Attribute value, Type type) {
  auto elements = dyn_cast<DenseElementsAttr>(value);
  auto tensor = dyn_cast_if_present<RankedTensorType>(type);
  if (!elements || !tensor ||
      (getDtype(tensor.getElementType()).empty() &&
       !isQuantized(tensor.getElementType(), {8, 16, 32})))
    return false;
  return elements.getType() ==
         tensor.clone(getStorageType(type.getContext(),
                                     getElementKind(tensor.getElementType())));
}

static bool areStrings(Attribute value) {
  auto entries = dyn_cast<DictionaryAttr>(value);
  return entries && llvm::all_of(entries, [](NamedAttribute entry) {
           return isa<StringAttr>(entry.getValue());
         });
}

static bool areScheduleLists(Attribute value) {
  auto entries = dyn_cast<DictionaryAttr>(value);
  return entries && llvm::all_of(entries, [](NamedAttribute entry) {
           auto list = dyn_cast<ArrayAttr>(entry.getValue());
           return list && llvm::all_of(list, llvm::IsaPred<ScheduleAttr>);
         });
}

/// `type` is that of the tensor which `attribute` is about, if there is one.
static LogicalResult verifyAnnotation(Operation *op, Type type,
                                      NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  auto expect = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return op->emitOpError("expects '")
           << name << "' to be " << what << ", but got " << value;
  };
  auto integer = dyn_cast<IntegerAttr>(value);
  int64_t count =
      integer && integer.getType().isSignlessInteger(64) ? integer.getInt() : 0;

  if (name == kNameAttr || name == kReasonAttr)
    return expect(isa<StringAttr>(value), "a string");
  if (name == kPartsAttr)
    return expect(
        isa<ArrayAttr>(value) &&
            llvm::all_of(cast<ArrayAttr>(value), llvm::IsaPred<LocationAttr>),
        "an array of locations");
  if (name == kDimsAttr)
    return expect(isa<ArrayAttr>(value), "an array of names");
  if (name == kSameSizeAttr)
    return expect(areAxes(value, type), "an array<i64> of the tensor's axes");
  if (name == kFedByAttr) {
    auto function = dyn_cast<FuncOp>(op);
    return expect(function && integer &&
                      integer.getType().isSignlessInteger(64) && count >= 0 &&
                      count < function.getNumResults(),
                  "the number of a result");
  }
  if (name == kInitialAttr)
    return expect(holdsElements(value, type),
                  "dense elements with the tensor's shape and storage type");
  if (name == kMetadataAttr)
    return expect(areStrings(value), "a dictionary of strings");
  if (name == kExtentAttr)
    return expect(isa<ExtentAttr>(value), "a #qkit.extent");
  if (name == kObservedAttr || name == kRangeAttr || name == kUnroundedAttr)
    return expect(isa<RangeAttr>(value), "a #qkit.range");
  if (name == kDistributionAttr)
    return expect(isa<DistributionAttr>(value), "a #qkit.distribution");
  if (name == kQualityAttr)
    return expect(isa<QualityAttr>(value), "a #qkit.quality");
  if (name == kTokenScalesAttr)
    return expect(levelsChannels(value, type),
                  "a #qkit.levelling that fits the tensor's channels");
  if (name == kChannelsAttr)
    return expect(isByChannel(value, type, 2) &&
                      arePairsInOrder(cast<DenseF32ArrayAttr>(value)),
                  "two finite floats for each channel");
  if (name == kGainsAttr || name == kOffsetsAttr)
    return expect(isByChannel(value, type, 1),
                  "a finite float for each channel");
  if (name == kBitsAttr)
    return expect(count == 8 || count == 16, "8 or 16");
  if (name == kWeightBitsAttr)
    return expect(count == 8 || count == 16 || count == 32, "8, 16 or 32");
  if (name == kScheduleAttr)
    return expect(isa<ScheduleAttr>(value) && isa<LayerOp>(op),
                  "a #qkit.schedule on a convolution or matmul");
  if (name == kWeightsAttr)
    return expect(isa<DenseResourceElementsAttr>(value), "a dense resource");
  if (name == kSharedAttr)
    return expect(isa<ArrayAttr>(value), "an array of dense resources");
  if (name == kSegmentsAttr)
    return expect(isa<DenseI64ArrayAttr>(value), "an array<i64> of sizes");
  if (name == kPreferredAttr)
    return expect(areScheduleLists(value),
                  "a dictionary of arrays of #qkit.schedule");
  if (name == kTargetAttr) {
    auto target = dyn_cast<StringAttr>(value);
    return expect(target &&
                      !llvm::errorToBool(lookUpTarget(target).takeError()),
                  "the name of a target");
  }
  if (name == kChunkAttr || name == kWorkspaceAttr || name == kThreadMemoryAttr)
    return expect(count > 0, "a positive i64");
  return op->emitOpError("has unknown attribute '") << name << "'";
}

LogicalResult QkitDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  return verifyAnnotation(
      op, op->getNumResults() ? op->getResult(0).getType() : Type(), attribute);
}

LogicalResult QkitDialect::verifyRegionArgAttribute(Operation *op,
                                                    unsigned /*regionIndex*/,
                                                    unsigned argIndex,
                                                    NamedAttribute attribute) {
  auto function = dyn_cast<FuncOp>(op);
  return verifyAnnotation(
      op, function ? function.getArgumentTypes()[argIndex] : Type(), attribute);
}

LogicalResult QkitDialect::verifyRegionResultAttribute(
    Operation *op, unsigned /*regionIndex*/, unsigned resultIndex,
    NamedAttribute attribute) {
  auto function = dyn_cast<FuncOp>(op);
  return verifyAnnotation(
      op, function ? function.getResultTypes()[resultIndex] : Type(),
      attribute);
}
