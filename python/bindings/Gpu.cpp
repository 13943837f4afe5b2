//===- Gpu.cpp - Arrays that stay on the GPU ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Engine/Session.h"

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

namespace {
/// Its `data` is a device address.
struct DeviceTensor {
  Tensor tensor;
};

/// On the host or on a GPU.
using AnyArray = nb::ndarray<nb::ro>;

struct PlacedTensors {
  /// `role` and `ports` name the arrays in an error.
  PlacedTensors(ArrayRef<AnyArray> arrays, StringRef role,
                ArrayRef<Port> ports);

  SmallVector<Tensor> tensors;
  SmallVector<bool> areOnDevice;
};
} // namespace

static bool isDense(const AnyArray &array) {
  int64_t expected = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != expected)
      return array.size() == 0;
    expected *= static_cast<int64_t>(array.shape(axis));
  }
  return true;
}

PlacedTensors::PlacedTensors(ArrayRef<AnyArray> arrays, StringRef role,
                             ArrayRef<Port> ports) {
  if (!arrays.empty() && arrays.size() != ports.size())
    throw UserError(makeError("the model has {0} {1}s, but got {2}",
                              ports.size(), role, arrays.size()));
  for (auto [array, port] : llvm::zip(arrays, ports)) {
    auto expect = [&](bool holds, StringRef otherwise) {
      if (!holds)
        throw UserError(makeError("{0} '{1}' {2}", role, port.name, otherwise));
    };
    bool isOnDevice = array.device_type() != nb::device::cpu::value;
    expect(!isOnDevice || (array.device_type() == nb::device::cuda::value &&
                           array.device_id() == 0),
           "is not on CUDA device 0");
    expect(isDense(array), "is not contiguous in row-major order");
    std::optional<ElementKind> kind = findKind(array.dtype());
    expect(kind.has_value(), "has an element type that is not supported");
    tensors.push_back(
        Tensor::borrow(*kind, {array.shape_ptr(), array.ndim()}, array.data()));
    areOnDevice.push_back(isOnDevice);
  }
}

static void bindDeviceTensor(nb::module_ &module) {
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def(nb::new_([](const InputArray &array) {
             Tensor host = toTensor(array);
             NativeCall withoutGIL;
             cuda::Calls call;
             Memory memory = call.upload(host.data(), host.getBytes().size());
             check(getError(call));
             return DeviceTensor{{host.getKind(), host.getShape(), memory}};
           }),
           "array"_a.noconvert())
      .def_prop_ro("dtype",
                   [](const DeviceTensor &self) {
                     return stringifyKind(self.tensor.getKind()).str();
                   })
      .def_prop_ro(
          "shape",
          [](const DeviceTensor &self) { return self.tensor.getShape().vec(); })
      .def(
          "synchronize",
          [](const DeviceTensor &) {
            cuda::Calls call;
            call(&cuda::Driver::synchronize);
            check(getError(call));
          },
          WithoutGIL())
      .def("download",
           [](const DeviceTensor &self) {
             Tensor host = unwrap(Tensor::tryCreate(self.tensor.getKind(),
                                                    self.tensor.getShape()));
             {
               NativeCall withoutGIL;
               cuda::Calls call;
               call.download(host.data(), self.tensor.data(),
                             host.getBytes().size());
               check(getError(call));
             }
             return toArray(host);
           })
      .def("view", [](const DeviceTensor &self) {
        return toArray<nb::array_api>(self.tensor, nb::device::cuda::value);
      });
}

static std::vector<nb::ndarray<nb::numpy>>
runOnStream(Session &session, const std::vector<AnyArray> &inputArrays,
            uintptr_t stream,
            const std::optional<std::vector<AnyArray>> &outputArrays) {
  PlacedTensors inputs(inputArrays, "input", session.getModel().getInputs());
  PlacedTensors outputs(outputArrays.value_or(std::vector<AnyArray>()),
                        "output", session.getModel().getOutputs());
  if (llvm::is_contained(outputs.areOnDevice, false))
    throw UserError(makeError("an output is not on the GPU"));
  Program::Placement placement = {inputs.areOnDevice, outputs.tensors, stream};
  SmallVector<Tensor> results;
  {
    NativeCall withoutGIL;
    results = unwrap(session.run(inputs.tensors, {.placement = placement}));
  }
  return toArrays(outputArrays ? ArrayRef<Tensor>() : results);
}

static std::vector<DeviceTensor>
createOutputs(Session &session, const std::vector<AnyArray> &arrays) {
  PlacedTensors inputs(arrays, "input", session.getModel().getInputs());
  NativeCall withoutGIL;
  std::vector<DeviceTensor> outputs;
  for (Tensor &tensor : unwrap(session.createDeviceOutputs(inputs.tensors)))
    outputs.emplace_back(std::move(tensor));
  return outputs;
}

void python::bindGpu(nb::module_ &module, nb::class_<Session> &session) {
  bindDeviceTensor(module);
  session
      .def("run_on_stream", runOnStream, "inputs"_a.noconvert(), "stream"_a,
           "outputs"_a.noconvert().none())
      .def("create_outputs", createOutputs, "inputs"_a.noconvert());
}
