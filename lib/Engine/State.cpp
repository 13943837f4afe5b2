//===- State.cpp - What a model keeps from call to call -------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "qkit/Engine/State.h"

#include "qkit/Dialect/IR/Annotations.h"
#include "qkit/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace qkit;

Expected<State> State::create(const Model &model, int64_t batch) {
  SmallVector<Tensor> tensors;
  bool hasBatch = false;
  for (const Port &port : model.getInputs()) {
    if (!port.tie)
      continue;
    Shape shape = port.tie->shape;
    hasBatch |= llvm::is_contained(shape, kDynamic);
    llvm::replace(shape, kDynamic, batch);
    Expected<Tensor> tensor = port.tie->initial
                                  ? *port.tie->initial
                                  : Tensor::tryCreate(port.kind, shape);
    if (!tensor)
      return tensor.takeError();
    if (!port.tie->initial)
      std::fill_n(tensor->data(), tensor->getBytes().size(), std::byte{0});
    tensors.push_back(*tensor);
  }
  if (tensors.empty())
    return makeError("the model has no state; tie its inputs to outputs with "
                     "qkit.load(model, state=...)");
  if (!hasBatch && batch != 1)
    return makeError("batch cannot be {0}, since the state has fixed sizes; "
                     "free its batch with qkit.load(model, shapes=...)",
                     batch);
  return State(tensors);
}

Expected<SmallVector<Tensor>> State::complete(const Model &model,
                                              ArrayRef<Tensor> given) const {
  size_t ties = model.countTies(), others = model.getInputs().size() - ties;
  if (ties != tensors.size())
    return makeError("the state is of another model: it has {0} tensors, but "
                     "this one keeps {1}",
                     tensors.size(), ties);
  if (given.size() != others)
    return makeError("the model takes {0} inputs beside its state, but got {1}",
                     others, given.size());
  SmallVector<Tensor> inputs;
  inputs.reserve(model.getInputs().size());
  ArrayRef<Tensor> own = tensors;
  for (const Port &port : model.getInputs())
    inputs.push_back((port.tie ? own : given).consume_front());
  return inputs;
}

void State::advance(const Model &model, ArrayRef<Tensor> outputs) {
  tensors.clear();
  for (const Port &port : model.getInputs())
    if (port.tie)
      tensors.push_back(outputs[port.tie->output]);
}

/// Returns a tensor of that shape whose memory starts with a tensor of the
/// state. If that has no room or is shared, it first moves.
Expected<Tensor> State::grow(size_t number, ArrayRef<int64_t> shape) {
  Tensor &present = tensors[number];
  size_t bytes = countElements(shape) * getElementSize(present.getKind());

  // The call's inputs have the other share.
  if (bytes > rooms[number] || present.getMemory().use_count() > 2) {
    size_t room = llvm::alignTo(bytes + bytes / 4 + 1, kBufferAlignment);

    // Unlike a huge page, such memory costs nothing until it is written.
    Memory larger(
        static_cast<std::byte *>(std::aligned_alloc(kBufferAlignment, room)),
        std::free);
    if (!larger)
      return makeError("not enough memory for a state of {0} bytes", room);
    llvm::copy(present.getBytes(), reinterpret_cast<char *>(larger.get()));
    present = Tensor(present.getKind(), present.getShape(), larger);
    rooms[number] = room;
  }
  return Tensor(present.getKind(), shape, present.getMemory());
}

static bool isReusable(const Tensor &tensor, ElementKind kind,
                       ArrayRef<int64_t> shape) {
  return tensor.getMemory().use_count() == 1 && tensor.getKind() == kind &&
         tensor.getShape() == shape;
}

/// A mask or a batch that does not suit a cache is found at some op, in a
/// layout that the caller has never seen.
static llvm::Error describeCache(llvm::Error error, const Model &model,
                                 ArrayRef<Tensor> inputs) {
  for (auto [port, tensor] : llvm::zip_equal(model.getInputs(), inputs))
    if (port.tie && port.tie->appends && port.kind == ElementKind::U8 &&
        tensor.getShape().size() == 4)
      return llvm::handleErrors(
          std::move(error), [&](const llvm::StringError &cause) {
            return makeError(
                "{0}; the state has {1} earlier tokens, for a batch of {2}",
                cause.getMessage(), tensor.getShape()[0], tensor.getShape()[1]);
          });
  return error;
}

Expected<SmallVector<Tensor>> State::run(Session &whole,
                                         ArrayRef<Tensor> given) {
  Session &session = whole.getStateful();
  const Model &model = session.getModel();
  Expected<SmallVector<Tensor>> inputs = complete(model, given);
  if (!inputs)
    return inputs;

  // By output: its tie, and the places of that among the ties and the inputs.
  struct Use {
    const Tie *tie;
    size_t number, input;
  };
  SmallVector<Use> uses(model.getOutputs().size());
  size_t count = 0;
  for (auto [input, port] : llvm::enumerate(model.getInputs()))
    if (port.tie)
      uses[port.tie->output] = {&*port.tie, count++, input};

  SmallVector<size_t> nextRooms(rooms.size());
  auto allocate = [&](size_t output, ElementKind kind,
                      ArrayRef<int64_t> shape) -> Expected<Tensor> {
    auto [tie, number, input] = uses[output];
    if (tie && tie->appends) {
      Expected<Tensor> grown = grow(number, shape);
      (*inputs)[input] = tensors[number];
      nextRooms[number] = rooms[number];
      return grown;
    }
    if (tie && !spare.empty() && isReusable(spare[number], kind, shape))
      return spare[number];
    return Tensor::tryCreate(kind, shape);
  };
  Expected<SmallVector<Tensor>> outputs =
      session.run(*inputs, {.allocate = allocate});
  if (!outputs)
    return describeCache(outputs.takeError(), model, *inputs);
  advance(model, *outputs);
  rooms = nextRooms;

  SmallVector<Tensor> others;
  spare = std::exchange(last, tensors);
  for (auto [output, use] : llvm::zip_equal(*outputs, uses)) {
    if (!use.tie)
      others.push_back(std::move(output));
    else if (use.tie->appends)
      last[use.number] = Tensor(ElementKind::U8, 0, nullptr);
  }
  return others;
}

Expected<std::optional<Model>> qkit::roundCaches(const Model &model) {
  auto mayBeCache = [](const Port &port) {
    return port.tie && port.kind == ElementKind::F32 &&
           port.shape.size() == 4 && llvm::is_contained(port.tie->shape, 0);
  };
  if (model.hasStages() || llvm::none_of(model.getInputs(), mayBeCache))
    return std::nullopt;
  ModelIR ir(model);
  Type before = ir.getFunction().getFunctionType();
  if (llvm::Error error = ir.run([](OpPassManager &pm) {
        pm.addNestedPass<FuncOp>(createRoundCachesPass());
      }))
    return error;
  if (ir.getFunction().getFunctionType() == before)
    return std::nullopt;
  return ir.freeze();
}

Expected<Model> qkit::tieInputs(const Model &model,
                                const std::map<size_t, Tie> &ties) {
  ModelIR ir(model);
  Builder builder(ir.getContext());
  for (const auto &[number, tie] : ties) {
    Value input = ir.getFunction().getArgument(number);
    setAnnotation(input, kFedByAttr,
                  builder.getI64IntegerAttr(static_cast<int64_t>(tie.output)));
    if (!tie.initial)
      continue;
    auto type = RankedTensorType::get(
        tie.initial->getShape(),
        getStorageType(ir.getContext(), tie.initial->getKind()));
    StringRef bytes = tie.initial->getBytes();
    setAnnotation(input, kInitialAttr,
                  DenseElementsAttr::getFromRawBuffer(
                      type, {bytes.data(), bytes.size()}));
  }
  return ir.freeze();
}
