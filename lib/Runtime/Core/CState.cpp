//===- CState.cpp - The C API for models with state -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "Linux.h"
#include "qkit/Runtime/CApi.h"

#include "qkit/Runtime/Library.h"

using namespace qkit;

static constexpr size_t kLargestRank = 8;

namespace {
/// One value of a tied input.
struct Buffer {
  /// Returns false if there is no memory for its shape. It keeps no contents.
  bool allocate(const qkit_port &port) {
    return reserve(port, shape, /*kept=*/0, size);
  }

  /// Makes room for another shape, and gives the bytes of that. The first
  /// `kept` bytes stay.
  bool reserve(const qkit_port &port, const int64_t *sizes, size_t kept,
               size_t &result);

  int64_t shape[kLargestRank]; // NOLINT(*-avoid-c-arrays)
  void *data;
  size_t size, room;
};

/// A run reads one and writes the other, so that a failure loses nothing. A tie
/// that appends writes past the end of the first, and the other has no memory.
struct Buffers {
  Buffer present, next;
};
} // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
struct qkit_model_state {
  int64_t batch;
  /// One for each tie.
  Buffers *buffers;
};

bool Buffer::reserve(const qkit_port &port, const int64_t *sizes, size_t kept,
                     size_t &result) {
  size_t bytes = port.element_size;
  for (size_t axis = 0; axis < port.rank; ++axis)
    if (__builtin_mul_overflow(bytes, sizes[axis], &bytes) || bytes > INT64_MAX)
      return false;
  if (bytes > room) {
    // A cache grows with each call.
    size_t wanted = bytes < 2 * room ? 2 * room : bytes;
    void *larger = allocateAligned(wanted, kBufferAlignment);
    if (!larger)
      return false;
    if (kept > 0)
      __builtin_memcpy(larger, data, kept);
    free(data);
    data = larger;
    room = wanted;
  }
  result = bytes;
  return true;
}

static const qkit_port &getPort(size_t tie) {
  return qkitLibraryModel.signature.inputs[qkitLibraryModel.ties[tie].input];
}

/// Gives a buffer the value with which a stream starts.
static bool start(Buffer &buffer, size_t number, int64_t batch) {
  const LibraryModel::Tie &tie = qkitLibraryModel.ties[number];
  for (size_t axis = 0; axis < getPort(number).rank; ++axis)
    buffer.shape[axis] = tie.shape[axis] < 0 ? batch : tie.shape[axis];
  if (!buffer.allocate(getPort(number)))
    return false;
  if (buffer.size > 0 && tie.initial)
    __builtin_memcpy(buffer.data, tie.initial, buffer.size);
  else if (buffer.size > 0)
    __builtin_memset(buffer.data, 0, buffer.size);
  return true;
}

static bool hasFreeBatch() {
  for (size_t tie = 0; tie < qkitLibraryModel.tieCount; ++tie)
    for (size_t axis = 0; axis < getPort(tie).rank; ++axis)
      if (qkitLibraryModel.ties[tie].shape[axis] < 0)
        return true;
  return false;
}

qkit_status qkit_model_state_create(int64_t batch, qkit_model_state **state) {
  if (!state)
    return QKIT_BAD_ARGUMENT;
  *state = nullptr;
  if (batch < 1 || (batch > 1 && !hasFreeBatch()))
    return QKIT_BAD_SIZE;
  size_t ties = qkitLibraryModel.tieCount;
  auto *made = static_cast<qkit_model_state *>(
      calloc(1, sizeof(qkit_model_state) + ties * sizeof(Buffers)));
  if (!made)
    return QKIT_NO_MEMORY;
  *made = {batch, reinterpret_cast<Buffers *>(made + 1)};
  for (size_t tie = 0; tie < ties; ++tie) {
    if (!start(made->buffers[tie].present, tie, batch) ||
        (!qkitLibraryModel.ties[tie].appends &&
         !start(made->buffers[tie].next, tie, batch))) {
      qkit_model_state_destroy(made);
      return QKIT_NO_MEMORY;
    }
  }
  *state = made;
  return QKIT_OK;
}

qkit_status qkit_model_state_copy(const qkit_model_state *state,
                                  qkit_model_state **copy) {
  if (!state || !copy)
    return QKIT_BAD_ARGUMENT;
  if (qkit_status status = qkit_model_state_create(state->batch, copy))
    return status;
  for (size_t tie = 0; tie < qkitLibraryModel.tieCount; ++tie) {
    const Buffer &from = state->buffers[tie].present;
    Buffer &to = (*copy)->buffers[tie].present;
    __builtin_memcpy(to.shape, from.shape, sizeof(to.shape));
    if (!to.allocate(getPort(tie))) {
      qkit_model_state_destroy(*copy);
      *copy = nullptr;
      return QKIT_NO_MEMORY;
    }
    if (to.size > 0)
      __builtin_memcpy(to.data, from.data, to.size);
  }
  return QKIT_OK;
}

void qkit_model_state_reset(qkit_model_state *state) {
  // Both buffers have had room for this since they were made.
  for (size_t tie = 0; state && tie < qkitLibraryModel.tieCount; ++tie)
    start(state->buffers[tie].present, tie, state->batch);
}

void qkit_model_state_destroy(qkit_model_state *state) {
  for (size_t tie = 0; state && tie < qkitLibraryModel.tieCount; ++tie) {
    free(state->buffers[tie].present.data);
    free(state->buffers[tie].next.data);
  }
  free(state);
}

/// Returns the buffers of the tie that has that input or output, or null.
static Buffers *findBuffers(const qkit_model_state &state,
                            size_t LibraryModel::Tie::*side, size_t port) {
  for (size_t tie = 0; tie < qkitLibraryModel.tieCount; ++tie)
    if (qkitLibraryModel.ties[tie].*side == port)
      return &state.buffers[tie];
  return nullptr;
}

const int64_t *qkit_model_state_shape(const qkit_model_state *state,
                                      size_t input) {
  const Buffers *own =
      state ? findBuffers(*state, &LibraryModel::Tie::input, input) : nullptr;
  return own ? own->present.shape : nullptr;
}

#define QKIT_ON_STACK(Type, count)                                             \
  (static_cast<Type *>(__builtin_alloca((count) * sizeof(Type)))) // NOLINT

qkit_status qkit_model_run_state(qkit_model_session *session,
                                 qkit_model_state *state,
                                 const int64_t *const *input_shapes,
                                 const qkit_input *inputs,
                                 const qkit_output *outputs, void *workspace,
                                 size_t workspace_size) {
  const auto &[inputCount, outputCount, inputPorts, outputPorts] =
      qkitLibraryModel.signature;
  size_t ties = qkitLibraryModel.tieCount;
  if (!state || (!inputs && inputCount > ties) ||
      (!outputs && outputCount > ties))
    return QKIT_BAD_ARGUMENT;

  auto *spare = QKIT_ON_STACK(int64_t, (inputCount + 1) * kLargestRank);
  auto *shapes = QKIT_ON_STACK(const int64_t *, inputCount);
  auto *allInputs = QKIT_ON_STACK(qkit_input, inputCount);
  for (size_t i = 0; i < inputCount; ++i) {
    if (const Buffers *own =
            findBuffers(*state, &LibraryModel::Tie::input, i)) {
      shapes[i] = own->present.shape;
      allInputs[i] = {own->present.data, own->present.size};
      continue;
    }
    allInputs[i] = *inputs++;
    shapes[i] = input_shapes ? *input_shapes++ : spare;
    if (!input_shapes && !deduceShape(inputPorts[i], allInputs[i].size, spare))
      return QKIT_BAD_SIZE;
    spare += kLargestRank;
  }

  auto *outputShapes = QKIT_ON_STACK(int64_t *, outputCount);
  for (size_t i = 0; i < outputCount; ++i) {
    Buffers *own = findBuffers(*state, &LibraryModel::Tie::output, i);
    outputShapes[i] = own ? own->next.shape : spare;
  }
  if (qkit_status status =
          qkit_model_measure(session, shapes, outputShapes, nullptr))
    return status;
  auto *allOutputs = QKIT_ON_STACK(qkit_output, outputCount);
  for (size_t i = 0; i < outputCount; ++i)
    if (!findBuffers(*state, &LibraryModel::Tie::output, i))
      allOutputs[i] = *outputs++;
  for (size_t number = 0; number < ties; ++number) {
    const LibraryModel::Tie &tie = qkitLibraryModel.ties[number];
    auto &[present, next] = state->buffers[number];
    Buffer &written = tie.appends ? present : next;
    if (!written.reserve(outputPorts[tie.output], next.shape,
                         tie.appends ? present.size : 0, next.size))
      return QKIT_NO_MEMORY;
    allInputs[tie.input].data = present.data;
    allOutputs[tie.output] = {written.data, next.size};
  }
  qkit_status status = qkit_model_run_shapes(
      session, shapes, allInputs, allOutputs, workspace, workspace_size);
  for (size_t tie = 0; status == QKIT_OK && tie < ties; ++tie) {
    Buffers &own = state->buffers[tie];
    if (qkitLibraryModel.ties[tie].appends) {
      __builtin_memcpy(own.present.shape, own.next.shape,
                       sizeof(own.next.shape));
      own.present.size = own.next.size;
    } else {
      own = Buffers{own.next, own.present};
    }
  }
  return status;
}
// NOLINTEND(readability-identifier-naming)
