//===- Quantizer.cpp - Calibration, quantization, comparison --------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Quantizer/Calibrator.h"
#include "qkit/Quantizer/Comparison.h"
#include "qkit/Quantizer/Keywords.h"

#include <nanobind/stl/function.h>

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

using Bounds = std::pair<float, float>;

static Bounds toBounds(Range range) { return {range.min, range.max}; }

template <typename Class>
static void observe(Class &self, const InputArrays &inputs) {
  check(self.observe(llvm::map_to_vector(inputs, toTensor)));
}

static void bindCalibration(nb::module_ &module) {
  bindStored<Statistics>(module, "Statistics")
      .def("merged",
           [](Statistics self, const Statistics &other) {
             check(self.merge(other));
             return self;
           })
      .def("without_samples",
           [](Statistics self) {
             // A merge must not then pass off another part's as those of all.
             self.kept = InputSample(/*ceiling=*/0);
             self.extremes = {};
             return self;
           })
      .def("with_samples_of",
           [](Statistics self, const Statistics &other) {
             self.kept = other.kept;
             self.extremes = other.extremes;
             return self;
           })
      .def_prop_ro(
          "holds_samples",
          [](const Statistics &self) { return !self.getKept().empty(); })
      .def("kept",
           [](const Statistics &self) {
             std::vector<std::vector<nb::ndarray<nb::numpy>>> calls;
             for (ArrayRef<Tensor> inputs : self.getKept())
               calls.push_back(toArrays(inputs));
             return calls;
           })
      .def_ro("samples", &Statistics::sampleCount)
      .def_prop_ro("ranges", [](const Statistics &self) {
        std::map<std::string, Bounds> ranges;
        for (const auto &[name, tensor] : self.tensors)
          ranges[name] = toBounds(tensor.range);
        return ranges;
      });

  module.def(
      "has_separate_samples",
      [](const Model &model, const InputArrays &inputs) {
        return unwrap(
            hasSeparateSamples(model, llvm::map_to_vector(inputs, toTensor)));
      },
      "model"_a, "inputs"_a.noconvert(), WithoutGIL());

  nb::class_<Calibrator>(module, "Calibrator")
      .def(nb::new_([](const Model &model, int64_t threads) {
        return unwrap(Calibrator::create(model, threads));
      }))
      .def_static("for_samples", &Calibrator::createForSamples)
      .def("observe", observe<Calibrator>, "inputs"_a.noconvert(), WithoutGIL())
      .def("take", &Calibrator::take)
      .def("finish", [](Calibrator &self) {
        Statistics statistics = self.take();
        if (statistics.sampleCount == 0)
          throw UserError(makeError("the calibration data has no samples"));
        return statistics;
      });
}

/// Needs the GIL, to copy the callbacks.
static QuantizerOptions getOptions(const Keywords &keywords) {
  QuantizerOptions options = unwrap(keywords.resolve());
  options.metric = NativeCall::pausingFor(keywords.metric);
  options.progress = NativeCall::pausingFor(keywords.progress);
  return options;
}

static void bindQuantization(nb::module_ &module) {
  auto orNone = nb::for_setter(nb::arg().none());
  nb::class_<Keywords>(module, "QuantizeOptions")
      .def(nb::init<>())
      .def("refuse_unused",
           [](const Keywords &self, const Model &model, bool hasData) {
             check(self.refuseUnused(model, hasData));
           })
      .def_rw("activation_bits", &Keywords::activationBits)
      .def_rw("activation_scales", &Keywords::scales, orNone)
      .def_rw("weight_bits", &Keywords::weightBits)
      .def_rw("embedding_bits", &Keywords::embeddingBits, orNone)
      .def_rw("embedding_search", &Keywords::embeddingSearch)
      .def_rw("sign_of_zero", &Keywords::signOfZero)
      .def_rw("per_channel", &Keywords::perChannel)
      .def_rw("power_of_two", &Keywords::powerOfTwo)
      .def_rw("clip", &Keywords::clip)
      .def_rw("equalize", &Keywords::equalize)
      .def_rw("promote", &Keywords::promote)
      .def_rw("bias_correction", &Keywords::biasCorrection)
      .def_rw("error_feedback", &Keywords::errorFeedback)
      .def_rw("threads", &Keywords::threads)
      .def_rw("include", &Keywords::include)
      .def_rw("exclude", &Keywords::exclude)
      .def_rw("min_sqnr", &Keywords::minSqnr, orNone)
      .def_rw("metric", &Keywords::metric, orNone)
      .def_rw("max_drop", &Keywords::maxDrop)
      .def_rw("progress", &Keywords::progress, orNone);

  module.def("quantize", [](const Model &model, const Statistics &statistics,
                            const Keywords &keywords) {
    QuantizerOptions options = getOptions(keywords);
    NativeCall withoutGIL;
    return unwrap(quantize(model, statistics, options));
  });
  module.def("quantizes_layerwise",
             [](const Model &model, const Keywords &keywords) {
               QuantizerOptions options = getOptions(keywords);
               NativeCall withoutGIL;
               return unwrap(quantizesLayerwise(model, options));
             });
  module.def("quantize_without_data",
             [](const Model &model, const Keywords &keywords) {
               QuantizeOptions options = getOptions(keywords).passes;
               NativeCall withoutGIL;
               return unwrap(quantizeWithoutData(model, options));
             });
  module.def(
      "equalize",
      [](const Model &model, double threshold) {
        return unwrap(equalize(model, threshold));
      },
      WithoutGIL());
}

static void bindComparison(nb::module_ &module) {
  nb::class_<Deviation>(module, "Deviation")
      .def_prop_ro("sqnr", [](const Deviation &self) { return self.getSqnr(); })
      .def_prop_ro("is_empty", &Deviation::isEmpty)
      .def_prop_ro("mean", &Deviation::getMean)
      .def_prop_ro("least", &Deviation::getLeast)
      .def_prop_ro("largest", &Deviation::getLargest)
      .def_prop_ro("worst_channel", &Deviation::getWorstChannel)
      .def_prop_ro("worst_channel_sqnr", [](const Deviation &self) {
        return self.getSqnr(self.getWorstChannel());
      });

  using Row = LayerComparison;
  nb::class_<Row>(module, "LayerComparison")
      .def_ro("node", &Row::node)
      .def_ro("tensor", &Row::tensor)
      .def_ro("ops", &Row::ops)
      .def_ro("precision", &Row::precision)
      .def_ro("reason", &Row::reason)
      .def_ro("kernel", &Row::kernel)
      .def_ro("seconds", &Row::seconds)
      .def_ro("multiplies", &Row::multiplies)
      .def_ro("headroom", &Row::headroom)
      .def_ro("own", &Row::own)
      .def_ro("total", &Row::total)
      .def_prop_ro("clip_range",
                   [](const Row &self) {
                     return llvm::transformOptional(self.clipRange, toBounds);
                   })
      .def_ro("clipped", &Row::clipped)
      .def_prop_ro(
          "histogram_range",
          [](const Row &self) { return toBounds(self.histogramRange); })
      .def_ro("histogram", &Row::histogram);

  nb::class_<Comparison>(module, "Comparison")
      .def(nb::new_([](const Model &reference, const Model &quantized) {
        return unwrap(Comparison::create(reference, quantized));
      }))
      .def("observe", observe<Comparison>, "inputs"_a.noconvert(), WithoutGIL())
      .def("layers",
           [](const Comparison &self) { return unwrap(self.getLayers()); })
      .def("outputs", [](const Comparison &self) { return self.getOutputs(); })
      .def_prop_ro("samples", &Comparison::getSampleCount);
}

void python::bindQuantizer(nb::module_ &module) {
  bindCalibration(module);
  bindQuantization(module);
  bindComparison(module);
}
