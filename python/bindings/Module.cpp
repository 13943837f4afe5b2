//===- Module.cpp - The module qkit._native -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Engine/Summary.h"
#include "qkit/Pipelines/Pipelines.h"
#include "qkit/Quantizer/Quantizer.h"
#include "qkit/Tools/Tools.h"

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

using InputArrays = std::vector<InputArray>;

template <typename Class>
static void bindTensorType(nb::class_<Class> binding) {
  binding
      .def_prop_ro(
          "dtype",
          [](const Class &self) { return stringifyKind(self.kind).str(); })
      .def_prop_ro("shape",
                   [](const Class &self) { return toDimensions(self.shape); });
}

template <typename Class>
static nb::class_<Class> bindStored(nb::module_ &module, const char *name) {
  return nb::class_<Class>(module, name)
      .def_static("load",
                  [](const nb::bytes &path) {
                    return unwrap(Class::load(toString(path)));
                  })
      .def("save", [](const Class &self, const nb::bytes &path) {
        check(self.save(toString(path)));
      });
}

static void bindModel(nb::module_ &module) {
  bindTensorType(nb::class_<Port>(module, "Port")
                     .def_ro("name", &Port::name)
                     .def_ro("dim_names", &Port::dimNames));
  bindTensorType(nb::class_<StepSummary>(module, "Step")
                     .def_ro("node", &StepSummary::node)
                     .def_ro("source_type", &StepSummary::sourceType)
                     .def_ro("tensor", &StepSummary::tensor)
                     .def_ro("op", &StepSummary::op)
                     .def_ro("integer", &StepSummary::computesOnCodes)
                     .def_ro("multiplies", &StepSummary::multiplies)
                     .def_ro("constant_bytes", &StepSummary::constantBytes));
  bindStored<Model>(module, "Model")
      .def("text", [](const Model &self) { return ModelIR(self).print(); })
      .def("steps", summarize)
      .def_prop_ro("inputs",
                   [](const Model &self) { return self.getInputs().vec(); })
      .def_prop_ro("outputs",
                   [](const Model &self) { return self.getOutputs().vec(); });
}

static void bindSession(nb::module_ &module) {
  nb::class_<Session>(module, "Session")
      .def(nb::new_(
          [](const Model &model, const std::string &target, int64_t threads) {
            return unwrap(Session::create(model, target, threads));
          }))
      .def_prop_ro(
          "target",
          [](const Session &self) { return self.getTargetName().str(); })
      .def(
          "run",
          [](Session &self, const InputArrays &inputs) {
            SmallVector<Tensor> tensors = llvm::map_to_vector(inputs, toTensor);
            {
              nb::gil_scoped_release released;
              tensors = unwrap(self.run(tensors));
            }
            std::vector<nb::ndarray<nb::numpy>> outputs;
            llvm::transform(tensors, std::back_inserter(outputs), toArray);
            return outputs;
          },
          "inputs"_a.noconvert());
}

static void bindQuantizer(nb::module_ &module) {
  bindStored<Statistics>(module, "Statistics")
      .def("merged",
           [](Statistics self, const Statistics &other) {
             check(self.merge(other));
             return self;
           })
      .def_ro("samples", &Statistics::sampleCount)
      .def_prop_ro("ranges", [](const Statistics &self) {
        std::map<std::string, std::pair<float, float>> ranges;
        for (const auto &[tensor, range] : self.ranges)
          ranges[tensor] = {range.min, range.max};
        return ranges;
      });

  nb::class_<Calibrator>(module, "Calibrator")
      .def(nb::new_([](const Model &model, int64_t threads) {
        return unwrap(Calibrator::create(model, threads));
      }))
      .def(
          "observe",
          [](Calibrator &self, const InputArrays &inputs) {
            check(self.observe(llvm::map_to_vector(inputs, toTensor)));
          },
          "inputs"_a.noconvert(), WithoutGIL())
      .def("finish",
           [](const Calibrator &self) { return unwrap(self.getStatistics()); });

  module.def(
      "quantize",
      [](const Model &model, const Statistics &statistics, bool perChannel,
         const std::vector<std::string> &exclude) {
        QuantizeOptions options;
        options.perChannel = perChannel;
        options.exclude = exclude;
        return unwrap(quantize(model, statistics, options));
      },
      WithoutGIL());
}

template <int (*Main)(int, char **)>
static int runTool(const std::vector<nb::bytes> &arguments) {
  SmallVector<std::string> strings = llvm::map_to_vector(arguments, toString);
  SmallVector<char *> pointers;
  for (std::string &argument : strings)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return Main(static_cast<int>(strings.size()), pointers.data());
}

NB_MODULE(_native, module) {
  nb::exception<UserError> error(module, "Error");
  error.attr("__module__") = "qkit";
  error.attr("__doc__") =
      "A mistake in a model, a file, some data or an argument.";
  bindModel(module);
  bindSession(module);
  bindQuantizer(module);
  bindBuilder(module);
  module.def("run_opt", runTool<runOpt>);
  module.def("run_runner", runTool<runRunner>);
}
