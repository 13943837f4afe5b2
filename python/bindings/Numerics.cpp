//===- Numerics.cpp - The module qkit._native.numerics --------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Numerics/Parameters.h"
#include "qkit/Numerics/Reductions.h"
#include "qkit/Numerics/Statistics.h"
#include "qkit/Runtime/Host.h"

#include "llvm/ADT/StringExtras.h"

using namespace qkit;
using namespace qkit::python;

using Floats = nb::ndarray<const float, nb::c_contig, nb::device::cpu>;
using Axis = std::optional<int64_t>;
using InDefaultMode = nb::call_guard<DefaultFloatMode>;

static Tensor borrow(const Floats &array) {
  return Tensor::borrow(ElementKind::F32, {array.shape_ptr(), array.ndim()},
                        array.data());
}

static std::pair<float, float> toPair(Range range) {
  return {range.min, range.max};
}

static std::pair<float, float> toPair(DistillerParams params) {
  return {params.scale, params.zeroPoint};
}

/// Returns the array whose element `i`, in row-major order, is `getElement(i)`.
template <typename Function>
static auto tabulate(ArrayRef<int64_t> shape, Function getElement) {
  using T = decltype(getElement(0));
  static_assert(llvm::is_one_of<T, float, int64_t>());
  Tensor result = unwrap(Tensor::tryCreate(
      std::is_integral_v<T> ? ElementKind::I64 : ElementKind::F32, shape));
  for (auto [index, element] : llvm::enumerate(result.getValues<T>()))
    element = getElement(index);
  return toArray(result);
}

/// Likewise for elements that are pairs, which make two arrays.
template <typename Function>
static auto tabulatePairs(ArrayRef<int64_t> shape, Function getPair) {
  return std::pair(
      tabulate(shape, [&](size_t index) { return getPair(index).first; }),
      tabulate(shape, [&](size_t index) { return getPair(index).second; }));
}

/// Returns the shape that the operands of an elementwise function share.
template <typename... Others>
static Shape getCommonShape(const Floats &first, const Others &...others) {
  Shape shape(borrow(first).getShape());
  if (!(llvm::equal(borrow(others).getShape(), shape) && ...))
    throw UserError(makeError("the arrays differ in shape"));
  return shape;
}

static DistillerParams getParams(const Floats &scale, const Floats &zeroPoint,
                                 size_t index) {
  return unwrap(
      DistillerParams::get(scale.data()[index], zeroPoint.data()[index]));
}

static auto symmetricParams(const Floats &saturation, int bits,
                            bool fullRange) {
  return tabulatePairs(getCommonShape(saturation), [&](size_t index) {
    return toPair(unwrap(DistillerParams::getSymmetric(
        bits, saturation.data()[index], fullRange)));
  });
}

static auto asymmetricParams(const Floats &min, const Floats &max, int bits,
                             bool isSigned, bool integralZeroPoint) {
  return tabulatePairs(getCommonShape(min, max), [&](size_t index) {
    return toPair(unwrap(DistillerParams::getAsymmetric(
        bits, {min.data()[index], max.data()[index]}, isSigned,
        integralZeroPoint)));
  });
}

static auto toOnnx(const Floats &scale, const Floats &zeroPoint) {
  return tabulatePairs(getCommonShape(scale, zeroPoint), [&](size_t index) {
    return unwrap(getParams(scale, zeroPoint, index).toOnnx());
  });
}

static auto quantizeValues(const Floats &values, const Floats &scale,
                           const Floats &zeroPoint, int bits, bool isSigned,
                           bool isRestricted) {
  CodeRange codes = unwrap(CodeRange::get(bits, isSigned, isRestricted));
  return tabulate(getCommonShape(values, scale, zeroPoint), [&](size_t index) {
    return getParams(scale, zeroPoint, index)
        .quantize(values.data()[index], codes);
  });
}

static auto dequantizeCodes(const Floats &codes, const Floats &scale,
                            const Floats &zeroPoint) {
  return tabulate(getCommonShape(codes, scale, zeroPoint), [&](size_t index) {
    return getParams(scale, zeroPoint, index).dequantize(codes.data()[index]);
  });
}

static Shape getKeptShape(const Floats &values, Axis lastKeptAxis) {
  return Shape(
      borrow(values).getShape().take_front(lastKeptAxis.value_or(-1) + 1));
}

static auto minMax(const Floats &values, Axis lastKeptAxis) {
  std::vector<Range> ranges = unwrap(findRanges(borrow(values), lastKeptAxis));
  return tabulatePairs(getKeptShape(values, lastKeptAxis),
                       [&](size_t index) { return toPair(ranges[index]); });
}

static auto maxAbs(const Floats &min, const Floats &max) {
  return tabulate(getCommonShape(min, max), [&](size_t index) {
    return getMaxAbs({min.data()[index], max.data()[index]});
  });
}

static auto averageMinMax(const Floats &values, Axis lastKeptAxis) {
  return toPair(unwrap(findAverageRange(borrow(values), lastKeptAxis)));
}

static auto meanStddev(const Floats &values) {
  auto [mean, deviation] = unwrap(findMoments(borrow(values)));
  return std::pair(mean, deviation);
}

static auto stddevMinMax(const Floats &values, double count) {
  return toPair(unwrap(findDeviationRange(borrow(values), count)));
}

static auto clipRange(const Floats &values, const std::string &name, int bits,
                      bool symmetric) {
  std::optional<ClipMethod> method = symbolizeClipMethod(name);
  if (!method)
    throw UserError(makeError(
        "the clipping method must be one of {0}, but is '{1}'",
        llvm::join(llvm::map_range(kClipMethods, stringifyClipMethod), ", "),
        name));
  if (bits < 2 || bits > 16)
    throw UserError(makeError("bits must be from 2 to 16, but is {0}", bits));

  Tensor tensor = borrow(values);
  Range observed = unwrap(findRanges(tensor, std::nullopt)).front();
  TensorStatistics statistics;
  // `findRanges` has refused what is not finite.
  std::ignore =
      statistics.observe(tensor, values.ndim() == 0 ? 1 : values.shape(0));
  return toPair(chooseRange(*method, observed, statistics.getDistribution(),
                            bits, symmetric));
}

void python::bindNumerics(nb::module_ &module) {
  nb::arg values("values");
  auto axis = nb::arg("last_kept_axis").none();
  module.def_submodule("numerics")
      .def("symmetric_params", symmetricParams, InDefaultMode())
      .def("asymmetric_params", asymmetricParams, InDefaultMode())
      .def("to_onnx", toOnnx, InDefaultMode())
      .def("quantize", quantizeValues, InDefaultMode())
      .def("dequantize", dequantizeCodes, InDefaultMode())
      .def("min_max", minMax, values, axis, InDefaultMode())
      .def("max_abs", maxAbs, InDefaultMode())
      .def("average_min_max", averageMinMax, values, axis, InDefaultMode())
      .def("mean_stddev", meanStddev, InDefaultMode())
      .def("stddev_min_max", stddevMinMax, InDefaultMode())
      .def("clip_range", clipRange, InDefaultMode());
}
