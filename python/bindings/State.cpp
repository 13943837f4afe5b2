//===- State.cpp - Models with state, for Python --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Engine/Positions.h"
#include "qkit/Engine/State.h"

#include "llvm/ADT/ScopeExit.h"

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

namespace {
/// A run releases the GIL, which guards these otherwise.
struct PyState {
  State &get() {
    if (isBusy)
      throw UserError(makeError(
          "the state is in use by another call; give each stream its own"));
    return present;
  }

  State present, start;
  bool isBusy = false;
};
} // namespace

static PyState startState(const Model &model, int64_t batch) {
  State start = unwrap(State::create(model, batch));
  return {start, start};
}

static auto runWithState(Session &session, const InputArrays &inputs,
                         PyState &state) {
  SmallVector<Tensor> tensors = llvm::map_to_vector(inputs, toTensor);
  State &present = state.get();
  state.isBusy = true;
  llvm::scope_exit release([&] { state.isBusy = false; });
  {
    NativeCall withoutGIL;
    tensors = unwrap(present.run(session, tensors));
  }
  return toArrays(tensors);
}

void python::bindState(nb::module_ &module, nb::class_<Session> &session) {
  nb::class_<PyState>(module, "State")
      .def(nb::new_([](const Model &model, int64_t batch) {
        return startState(model, batch);
      }))
      .def("copy",
           [](PyState &self) { return PyState{self.get(), self.start}; })
      .def("reset", [](PyState &self) { self.get() = self.start; })
      .def("arrays",
           [](PyState &self) { return toArrays(self.get().getTensors()); });
  session.def("new_state", [](Session &self, int64_t batch) {
    return startState(self.getStateful().getModel(), batch);
  });
  session.def("run_with_state", runWithState, "inputs"_a.noconvert(),
              "state"_a);

  module.def("select_positions",
             [](const Model &model) { return unwrap(selectPositions(model)); });

  using Ties = std::map<size_t, std::pair<size_t, std::optional<InputArray>>>;
  module.def("tie_inputs", [](const Model &model, const Ties &given) {
    std::map<size_t, Tie> ties;
    for (const auto &[input, tie] : given)
      ties[input] = {
          tie.first, {}, llvm::transformOptional(tie.second, toTensor)};
    return unwrap(tieInputs(model, ties));
  });
}
