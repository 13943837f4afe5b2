//===- QkitAttrs.cpp - Attributes -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Dialect/IR/QkitDialect.h"
#include "qkit/Runtime/Abi.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace qkit;

static ParseResult parseBufferOptions(AsmParser &parser,
                                      SmallVector<int64_t> &halo,
                                      SmallVector<int64_t> &channels) {
  while (succeeded(parser.parseOptionalComma())) {
    bool isHalo = succeeded(parser.parseOptionalKeyword("halo"));
    SmallVector<int64_t> &list = isHalo ? halo : channels;
    if ((!isHalo && parser.parseKeyword("channels")) || parser.parseEqual() ||
        parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
          return parser.parseInteger(list.emplace_back());
        }))
      return failure();
  }
  return success();
}

static void printBufferOptions(AsmPrinter &printer, ArrayRef<int64_t> halo,
                               ArrayRef<int64_t> channels) {
  if (!halo.empty())
    printer << ", halo = [" << halo << ']';
  if (!channels.empty())
    printer << ", channels = [" << channels << ']';
}

static FailureOr<Algorithm> parseAlgorithm(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  if (std::optional<Algorithm> algorithm = symbolizeAlgorithm(name))
    return *algorithm;
  return parser.emitError(loc, "unknown algorithm '") << name << "'";
}

#include "qkit/Dialect/IR/QkitEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qkit/Dialect/IR/QkitAttrs.cpp.inc"

void QkitDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qkit/Dialect/IR/QkitAttrs.cpp.inc"
      >();
}

template <typename... Attrs, typename Visitor>
static void visitEnumAttrsOf(Visitor visit) {
  auto visitIfEnum = [&]<typename Attr>(Attr null) {
    if constexpr (requires { stringifyEnum(null.getValue()); })
      visit(null);
  };
  (visitIfEnum(Attrs()), ...);
}

/// Calls `visit` with a null attribute of each class that holds an enum.
template <typename Visitor>
static void visitEnumAttrs(Visitor visit) {
  visitEnumAttrsOf<
#define GET_ATTRDEF_LIST
#include "qkit/Dialect/IR/QkitAttrs.cpp.inc"
      >(visit);
}

static bool takesAttribute(OperationName op, NamedAttribute attribute) {
  NamedAttrList attributes;
  attributes.push_back(attribute);
  return succeeded(op.verifyInherentAttrs(attributes, [&] {
    InFlightDiagnostic silent = emitError(UnknownLoc::get(op.getContext()));
    silent.abandon();
    return silent;
  }));
}

Attribute qkit::symbolizeEnumAttr(OperationName op, StringAttr name,
                                  StringRef keyword) {
  Attribute found;
  visitEnumAttrs([&]<typename Attr>(Attr null) {
    if (auto value = symbolizeEnum<decltype(null.getValue())>(keyword))
      if (Attr attribute = Attr::get(op.getContext(), *value);
          takesAttribute(op, {name, attribute}))
        found = attribute;
  });
  return found;
}

StringRef qkit::stringifyEnumAttr(Attribute attribute) {
  StringRef keyword;
  visitEnumAttrs([&]<typename Attr>(Attr) {
    if (auto choice = dyn_cast<Attr>(attribute))
      keyword = stringifyEnum(choice.getValue());
  });
  return keyword;
}

Attribute RangeAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  double min = 0, max = 0;
  if (parser.parseLess() || parser.parseFloat(min) || parser.parseComma() ||
      parser.parseFloat(max) || parser.parseGreater())
    return {};
  return parser.getChecked<RangeAttr>(loc, parser.getContext(),
                                      APFloat(static_cast<float>(min)),
                                      APFloat(static_cast<float>(max)));
}

void RangeAttr::print(AsmPrinter &printer) const {
  // Nine digits tell any two floats apart.
  auto format = [](const APFloat &value) {
    SmallString<16> text;
    value.toString(text, /*FormatPrecision=*/9);
    if (text.str().find_first_of(".E") == StringRef::npos)
      text += ".0";
    return text;
  };
  printer << '<' << format(getMin()) << ", " << format(getMax()) << '>';
}

// NOLINTBEGIN(performance-unnecessary-value-param): ODS declares it so.
LogicalResult RangeAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                APFloat min, APFloat max) {
  if (!min.isFinite() || !max.isFinite() || min > max)
    return emitError() << "expects finite bounds in order, but got "
                       << min.convertToFloat() << " and "
                       << max.convertToFloat();
  return success();
}
// NOLINTEND(performance-unnecessary-value-param)

qkit::Range RangeAttr::getValue() const {
  return {getMin().convertToFloat(), getMax().convertToFloat()};
}

DistributionAttr DistributionAttr::get(MLIRContext *context,
                                       const Distribution &distribution) {
  Builder builder(context);
  return get(context, RangeAttr::get(context, distribution.averageRange),
             builder.getF32FloatAttr(distribution.mean),
             builder.getF32FloatAttr(distribution.deviation),
             builder.getDenseF32ArrayAttr(distribution.values),
             builder.getDenseI64ArrayAttr(distribution.counts),
             distribution.runnersUp.empty()
                 ? nullptr
                 : builder.getDenseF32ArrayAttr(distribution.runnersUp));
}

LogicalResult
DistributionAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                         RangeAttr, FloatAttr mean, FloatAttr deviation,
                         DenseF32ArrayAttr values, DenseI64ArrayAttr counts,
                         DenseF32ArrayAttr runnersUp) {
  if (!mean.getValue().isFinite() || !(deviation.getValueAsDouble() >= 0) ||
      !llvm::all_of(values.asArrayRef(),
                    [](float value) { return std::isfinite(value); }))
    return emitError()
           << "expects finite values and a deviation that is not negative";
  if (values.empty() || values.size() != counts.size() ||
      !llvm::is_sorted(values.asArrayRef()) ||
      *llvm::min_element(counts.asArrayRef()) < 1)
    return emitError()
           << "expects ascending values, with a positive count for each";
  if (runnersUp && !llvm::all_of(runnersUp.asArrayRef(),
                                 [](float value) { return value >= 0; }))
    return emitError() << "expects runners-up that are not negative";
  return success();
}

Distribution DistributionAttr::getValue() const {
  return {getAverage().getValue(),
          static_cast<float>(getMean().getValueAsDouble()),
          static_cast<float>(getDeviation().getValueAsDouble()),
          getValues().asArrayRef(),
          getCounts().asArrayRef(),
          getRunnersUp() ? getRunnersUp().asArrayRef() : ArrayRef<float>()};
}

QualityAttr QualityAttr::get(MLIRContext *context, const Quality &quality) {
  auto toAttr = [&](double decibels) {
    return FloatAttr::get(Float32Type::get(context), decibels);
  };
  return get(context, toAttr(quality.sqnr), toAttr(quality.partSqnr),
             toAttr(quality.sampleSqnr), quality.samples, quality.isOptimistic);
}

LogicalResult QualityAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  FloatAttr, FloatAttr, FloatAttr,
                                  int64_t samples, bool) {
  if (samples < 1)
    return emitError() << "expects at least one sample, but got " << samples;
  return success();
}

Quality QualityAttr::getValue() const {
  return {getSqnr().getValueAsDouble(), getPartSqnr().getValueAsDouble(),
          getSampleSqnr().getValueAsDouble(), getSamples(), getOptimistic()};
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   Algorithm algorithm, int64_t pixels,
                                   int64_t vectors, int64_t taskLines,
                                   int64_t taskTiles, int64_t taskBlocks,
                                   int64_t splits, int64_t slots,
                                   int64_t stageBytes) {
  if (llvm::Error error =
          checkExtents({algorithm, pixels, vectors, taskLines, taskTiles,
                        taskBlocks, splits, slots, stageBytes}))
    return emitError() << llvm::toString(std::move(error));
  return success();
}

Schedule ScheduleAttr::getValue() const {
  return {getAlgorithm(), getPixels(),    getVectors(),
          getTaskLines(), getTaskTiles(), getTaskBlocks(),
          getSplits(),    getSlots(),     getStageBytes()};
}

LogicalResult BufferAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Space space, int64_t position,
                                 ArrayRef<int64_t> halo,
                                 ArrayRef<int64_t> channels) {
  bool inWorkspace = space == Space::Workspace;
  if (position < 0 || (inWorkspace && position % kBufferAlignment != 0))
    return emitError()
           << "expects a result's index or an aligned offset, but got "
           << position;
  if (!halo.empty() && (space == Space::Result || halo.size() != 4 ||
                        *llvm::min_element(halo) < 0))
    return emitError() << "expects a halo to be four sizes in the workspace";
  if (!channels.empty() &&
      ((!inWorkspace && space != Space::Slot) || channels.size() != 2 ||
       channels[0] < 0 || channels[0] >= channels[1]))
    return emitError()
           << "expects a first channel and a total in the workspace";
  return success();
}

LogicalResult
LevellingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      DenseF32ArrayAttr, DenseF32ArrayAttr gains,
                      int64_t block) {
  if (block < 1 || block > 64 || !llvm::isPowerOf2_64(block))
    return emitError()
           << "expects a block that is a power of 2 up to 64, but got "
           << block;
  if (gains && llvm::is_contained(gains.asArrayRef(), 0))
    return emitError() << "expects gains other than 0";
  return success();
}
