//===- Module.cpp - The module qkit._native -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Engine/Excerpt.h"
#include "qkit/Engine/Session.h"
#include "qkit/Engine/Stages.h"
#include "qkit/Engine/Summary.h"
#include "qkit/Runtime/Host.h"
#include "qkit/Schedule/Target.h"
#include "qkit/Support/Files.h"
#include "qkit/Tools/Tools.h"

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

template <typename Class>
static void bindTensorType(nb::class_<Class> binding) {
  binding
      .def_prop_ro(
          "dtype",
          [](const Class &self) { return stringifyKind(self.kind).str(); })
      .def_prop_ro("shape",
                   [](const Class &self) { return toDimensions(self.shape); });
}

static void bindModel(nb::module_ &module) {
  nb::class_<Quality>(module, "Quality")
      .def_ro("sqnr", &Quality::sqnr)
      .def_ro("part_sqnr", &Quality::partSqnr)
      .def_ro("sample_sqnr", &Quality::sampleSqnr)
      .def_ro("samples", &Quality::samples)
      .def_ro("optimistic", &Quality::isOptimistic);
  bindTensorType(
      nb::class_<Port>(module, "Port")
          .def_ro("name", &Port::name)
          .def_ro("dim_names", &Port::dimNames)
          .def_ro("quality", &Port::quality)
          .def_ro("stated_dtype", &Port::dtype)
          .def_prop_ro("fed_by",
                       [](const Port &self) {
                         return llvm::transformOptional(
                             self.tie,
                             [](const Tie &tie) { return tie.output; });
                       })
          .def_prop_ro("has_free_batch",
                       [](const Port &self) {
                         return self.tie &&
                                llvm::is_contained(self.tie->shape, kDynamic);
                       })
          .def_prop_ro("is_ragged", [](const Port &self) {
            return self.extent != Extent::Batch;
          }));
  bindTensorType(nb::class_<StepSummary>(module, "Step")
                     .def_ro("node", &StepSummary::node)
                     .def_ro("source_type", &StepSummary::sourceType)
                     .def_ro("tensor", &StepSummary::tensor)
                     .def_ro("op", &StepSummary::op)
                     .def_ro("precision", &StepSummary::precision)
                     .def_ro("reason", &StepSummary::reason)
                     .def_ro("scale", &StepSummary::scale)
                     .def_ro("zero_point", &StepSummary::zeroPoint)
                     .def_ro("multiplies", &StepSummary::multiplies)
                     .def_ro("constant_bytes", &StepSummary::constantBytes));
  bindStored<Model>(module, "Model")
      .def("text",
           [](const Model &self) { return unwrap(ModelIR(self).print()); })
      .def("select",
           [](const Model &self, const std::vector<std::string> &tensors,
              bool dequantize) {
             return unwrap(selectTensors(self, tensors, dequantize));
           })
      .def("steps", summarize)
      .def_prop_ro("has_stages", &Model::hasStages)
      .def("stages",
           [](const Model &self) { return unwrap(splitStages(self)); })
      .def_prop_ro("inputs",
                   [](const Model &self) { return self.getInputs().vec(); })
      .def_prop_ro("outputs",
                   [](const Model &self) { return self.getOutputs().vec(); });
}

/// Returns those of each stage that a run reaches. They may be among `inputs`.
static auto findLastInputs(Session &session, const InputArrays &inputs) {
  SmallVector<Tensor> tensors = llvm::map_to_vector(inputs, toTensor);
  std::map<size_t, SmallVector<Tensor>> last;
  auto keep = [&](size_t stage, ArrayRef<Tensor> own) -> llvm::Error {
    last[stage].assign(own);
    return llvm::Error::success();
  };
  {
    NativeCall withoutGIL;
    check(session.runStages(tensors, keep).takeError());
  }
  std::map<size_t, decltype(toArrays(tensors))> arrays;
  for (const auto &[stage, own] : last)
    arrays[stage] = toArrays(own);
  return arrays;
}

static void bindSession(nb::module_ &module) {
  nb::class_<Session> session(module, "Session");
  session
      .def(nb::new_([](const Model &model, const std::string &target,
                       int64_t threads, bool sharesPool) {
             return unwrap(Session::create(model, {.target = target,
                                                   .threads = threads,
                                                   .sharesPool = sharesPool,
                                                   .usesCache = !sharesPool}));
           }),
           "model"_a, "target"_a, "threads"_a, "shares_pool"_a = false)
      .def_prop_ro(
          "target",
          [](const Session &self) { return self.getTargetName().str(); })
      .def(
          "run",
          [](Session &self, const InputArrays &inputs, int64_t firstRow) {
            SmallVector<Tensor> tensors = llvm::map_to_vector(inputs, toTensor);
            {
              NativeCall withoutGIL;
              tensors = unwrap(self.run(tensors, {.firstRow = firstRow}));
            }
            return toArrays(tensors);
          },
          "inputs"_a.noconvert(), "first_row"_a = 0);
  session.def("last_inputs_of_stages", findLastInputs, "inputs"_a.noconvert());
  bindGpu(module, session);
  bindState(module, session);
}

static int runTool(const std::vector<nb::bytes> &arguments,
                   llvm::function_ref<int(int, char **)> main) {
  SmallVector<std::string> strings = llvm::map_to_vector(arguments, toString);
  SmallVector<char *> pointers;
  for (std::string &argument : strings)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return main(static_cast<int>(strings.size()), pointers.data());
}

template <int (*Main)(int, char **, ModelLoader)>
static int runModelTool(const std::vector<nb::bytes> &arguments,
                        const nb::callable &load) {
  return runTool(arguments, [&](int argc, char **argv) {
    return Main(argc, argv, [&](StringRef path) -> Expected<Model> {
      try {
        return nb::cast<Model>(load(nb::bytes(path.data(), path.size())));
      } catch (const nb::python_error &error) {
        return makeError("{0}", nb::str(error.value()).c_str());
      }
    });
  });
}

static void bindFiles(nb::module_ &module) {
  using Paths = std::vector<nb::bytes>;
  module.def("check_output_paths",
             [](const Paths &outputs, const Paths &inputs) {
               check(checkOutputPaths(llvm::map_to_vector(outputs, toString),
                                      llvm::map_to_vector(inputs, toString)));
             });
  module.def("write_files",
             [](const std::vector<std::pair<nb::bytes, nb::bytes>> &given) {
               SmallVector<FileToWrite> files;
               for (const auto &[path, contents] : given)
                 files.push_back({{path.c_str(), path.size()},
                                  {contents.c_str(), contents.size()}});
               check(writeFiles(files));
             });
}

static void bindFloatMode(nb::module_ &module) {
  struct Scope {
    std::optional<DefaultFloatMode> mode;
  };
  nb::class_<Scope>(module, "DefaultFloatMode")
      .def(nb::init<>())
      .def("__enter__", [](Scope &self) { self.mode.emplace(); })
      .def("__exit__",
           [](Scope &self, const nb::args &) { self.mode.reset(); });
}

NB_MODULE(_native, module) {
  // Other libraries may hold objects at exit, which no user can help.
  nb::set_leak_warnings(false);
  nb::exception<UserError> error(module, "Error");
  error.attr("__module__") = "qkit";
  error.attr("__doc__") =
      "A mistake in a model, a file, some data or an argument.";
  NativeCall::registerHandlers();
  bindModel(module);
  bindSession(module);
  bindQuantizer(module);
  bindBuilder(module);
  bindGraph(module);
  bindNumerics(module);
  bindTables(module);
  module.def("find_target", [](const std::string &name) {
    if (name == Session::kReferenceTarget)
      return name;
    Expected<const Target &> target = lookUpTarget(name);
    check(target.takeError());
    return target->getFamily().str();
  });
  module.def("count_cores", [](const nb::bytes &root) {
    return countAvailableCores(root.c_str());
  });
  module.def("find_x86_target", [](uint32_t ecx1, uint32_t ebx7, uint32_t ecx7,
                                   uint32_t edx7, uint32_t eax71,
                                   uint32_t xcr0) {
    return findBestTarget(findInstructionSets(
                              X86Features{ecx1, ebx7, ecx7, edx7, eax71, xcr0}))
        .name.str();
  });
  module.def("find_arm_target", [](uint64_t capabilities, uint64_t more) {
    return findBestTarget(findInstructionSets(ArmFeatures{capabilities, more}))
        .name.str();
  });
  bindFiles(module);
  bindFloatMode(module);
  module.def("run_compiler", runModelTool<runCompiler>);
  module.def("run_opt", [](const std::vector<nb::bytes> &arguments) {
    return runTool(arguments, runOpt);
  });
  module.def("run_runner", runModelTool<runRunner>);
}
