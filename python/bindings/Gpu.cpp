//===- Gpu.cpp - Arrays that stay on the GPU ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Bindings.h"

#include "qkit/Engine/Session.h"

#include <nanobind/stl/tuple.h>

using namespace qkit;
using namespace qkit::python;
using namespace nb::literals;

namespace {
/// Memory that a consumer may use on its stream, until it lets go.
struct Loan {
  Loan(Memory memory, uintptr_t stream, nb::object streamOwner)
      : memory(std::move(memory)), stream(stream),
        streamOwner(std::move(streamOwner)) {}
  Loan(const Loan &) = delete;
  Loan &operator=(const Loan &) = delete;
  ~Loan() {
    cuda::Calls call;
    call.noteUse(getStream(), memory);
  }

  /// This may be another thread, but the legacy stream follows those of all.
  cuda::Stream getStream() const {
    return cuda::toStream(stream == cuda::kPerThreadStream ? cuda::kLegacyStream
                                                           : stream);
  }

  Memory memory;
  uintptr_t stream;
  nb::object streamOwner;
};

/// Its `data` is a device address.
struct DeviceTensor {
  Tensor tensor;
  std::vector<std::weak_ptr<Loan>> loans = {};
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

/// Without a stream, the consumer sees to the order itself.
static nb::ndarray<nb::array_api> lend(DeviceTensor &self,
                                       std::optional<uintptr_t> stream,
                                       const nb::object &streamOwner) {
  Tensor tensor = self.tensor;
  if (stream) {
    auto loan =
        std::make_shared<Loan>(tensor.getMemory(), *stream, streamOwner);
    std::erase_if(self.loans, std::mem_fn(&std::weak_ptr<Loan>::expired));
    self.loans.push_back(loan);
    tensor = {tensor.getKind(), tensor.getShape(), Memory(loan, tensor.data())};
  }
  return toArray<nb::array_api>(tensor, nb::device::cuda::value);
}

/// Has the tail follow what consumers may have written.
static void followLoans(cuda::Calls &call, const DeviceTensor &self) {
  for (const std::weak_ptr<Loan> &each : self.loans)
    if (std::shared_ptr<Loan> loan = each.lock())
      call.noteUse(loan->getStream(), loan->memory);
}

static nb::ndarray<nb::numpy> download(const DeviceTensor &self) {
  Tensor host =
      unwrap(Tensor::tryCreate(self.tensor.getKind(), self.tensor.getShape()));
  cuda::Calls call;
  followLoans(call, self);
  {
    NativeCall withoutGIL;
    call.download(host.data(), self.tensor.data(), host.getBytes().size());
  }
  check(getError(call));
  return toArray(host);
}

static void orderBefore(const DeviceTensor &self, uintptr_t stream) {
  cuda::Calls call;
  followLoans(call, self);
  if (!call.failed()) {
    NativeCall withoutGIL;
    call.orderAfterTail(cuda::toStream(stream));
  }
  check(getError(call));
}

static DeviceTensor copyOnDevice(const DeviceTensor &self) {
  cuda::Calls call;
  followLoans(call, self);
  check(getError(call));
  size_t bytes = self.tensor.getBytes().size();
  cuda::Stream tail = call.getDevice()->tail;
  Memory memory = call.allocate(bytes, tail);
  if (bytes > 0)
    call(&cuda::Driver::copyWithin, cuda::toDevicePointer(memory.get()),
         cuda::toDevicePointer(self.tensor.data()), bytes, tail);
  check(getError(call));
  return {{self.tensor.getKind(), self.tensor.getShape(), memory}};
}

/// Tells the consumer that it alone has the memory, which nanobind cannot.
static void markAsCopy(const nb::capsule &capsule) {
  // The start of DLPack's DLManagedTensorVersioned.
  struct Head {
    uint32_t major, minor;
    void *owner, *deleter;
    uint64_t flags;
  };
  constexpr uint64_t kIsCopied = 2;
  if (StringRef(capsule.name()) == "dltensor_versioned")
    static_cast<Head *>(capsule.data())->flags |= kIsCopied;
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
      .def("order_before", orderBefore)
      .def_static("borrow",
                  [](uintptr_t address, const std::string &dtype,
                     const std::vector<int64_t> &shape) {
                    // NOLINTNEXTLINE(performance-no-int-to-ptr)
                    const auto *data = reinterpret_cast<const void *>(address);
                    return DeviceTensor{Tensor::borrow(
                        symbolizeKind(dtype).value(), shape, data)};
                  })
      .def_static("mark_as_copy", markAsCopy)
      .def("download", download)
      .def("copy", copyOnDevice)
      .def("lend", lend, "stream"_a.none(), "stream_owner"_a = nb::none());
}

static std::vector<AnyArray> takeWritable(ArrayRef<nb::object> capsules,
                                          ArrayRef<Port> ports) {
  std::vector<AnyArray> arrays;
  for (auto [capsule, port] : llvm::zip(capsules, ports)) {
    nb::ndarray<> array;
    if (!nb::try_cast(capsule, array, /*convert=*/false))
      throw UserError(makeError("output '{0}' is read-only", port.name));
    arrays.emplace_back(array);
  }
  return arrays;
}

static std::vector<nb::ndarray<nb::numpy>>
runOnStream(Session &session, const std::vector<AnyArray> &inputArrays,
            uintptr_t stream,
            const std::optional<std::vector<nb::object>> &outputArrays,
            bool checks) {
  PlacedTensors inputs(inputArrays, "input", session.getModel().getInputs());
  std::vector<AnyArray> writable;
  if (outputArrays)
    writable = takeWritable(*outputArrays, session.getModel().getOutputs());
  PlacedTensors outputs(writable, "output", session.getModel().getOutputs());
  if (llvm::is_contained(outputs.areOnDevice, false))
    throw UserError(makeError("an output is not on the GPU"));
  Program::Placement placement = {inputs.areOnDevice, outputs.tensors, stream,
                                  checks};
  SmallVector<Tensor> results;
  {
    NativeCall withoutGIL;
    results = unwrap(session.run(inputs.tensors, {.placement = placement}));
  }
  return toArrays(outputArrays ? ArrayRef<Tensor>() : results);
}

static std::vector<DeviceTensor>
createOutputs(Session &session, const std::vector<AnyArray> &arrays,
              uintptr_t stream) {
  PlacedTensors inputs(arrays, "input", session.getModel().getInputs());
  NativeCall withoutGIL;
  std::vector<DeviceTensor> outputs;
  for (Tensor &tensor :
       unwrap(session.createDeviceOutputs(inputs.tensors, stream)))
    outputs.push_back({std::move(tensor)});
  return outputs;
}

static std::tuple<int64_t, int64_t, double, double>
tune(Session &session, const std::vector<InputArray> &arrays, unsigned trials) {
  auto inputs = llvm::map_to_vector(arrays, toTensor);
  NativeCall withoutGIL;
  auto [layers, changed, before, after] = unwrap(session.tune(inputs, trials));
  return {layers, changed, before, after};
}

static std::string describeGpu() {
  cuda::Calls call;
  check(getError(call));
  const cuda::Device &device = *call.getDevice();
  return llvm::formatv(
      "{0}, sm_{1}, {2} multiprocessors, driver for CUDA {3}.{4}", device.name,
      device.capability, device.multiprocessors, device.driverVersion / 1000,
      device.driverVersion % 1000 / 10);
}

void python::bindGpu(nb::module_ &module, nb::class_<Session> &session) {
  bindDeviceTensor(module);
  session
      .def("run_on_stream", runOnStream, "inputs"_a.noconvert(), "stream"_a,
           "outputs"_a.noconvert().none(), "checks"_a = true)
      .def("create_outputs", createOutputs, "inputs"_a.noconvert(), "stream"_a)
      .def("tune", tune, "inputs"_a.noconvert(), "trials"_a);
  module.def("describe_gpu", describeGpu, WithoutGIL());
  module.def("list_targets", [] {
    std::vector<std::string> names;
    for (const Target &target : getTargets())
      if (target.isGpu() || hostSupports(target.instructions))
        names.push_back(target.name.str());
    return names;
  });
}
