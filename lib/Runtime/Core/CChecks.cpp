//===- CChecks.cpp - What all C APIs check --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0
//
//===----------------------------------------------------------------------===//

#include "CChecks.h"

using namespace qkit;

qkit_status qkit::readShapes(const SizeProgram &program,
                             const int64_t *const *shapes, int64_t *sizes) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  int64_t *next = sizes + 1;
  for (size_t i = 0; i < signature.input_count; ++i) {
    const qkit_port &port = signature.inputs[i];
    if (!shapes || (port.rank > 0 && !shapes[i]))
      return QKIT_BAD_ARGUMENT;
    for (size_t axis = 0; axis < port.rank; ++axis) {
      int64_t size = *next++ = shapes[i][axis];
      if (size < 0 || (port.shape[axis] >= 0 && size != port.shape[axis]))
        return QKIT_BAD_SIZE;
    }
  }
  return program.run(sizes) ? QKIT_OK : QKIT_BAD_SIZE;
}

qkit_status qkit::deduceShapes(const SizeProgram &program,
                               const qkit_input *inputs, int64_t *sizes) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  int64_t *next = sizes + 1;
  for (size_t i = 0; i < signature.input_count; ++i) {
    const qkit_port &port = signature.inputs[i];
    if (!deduceShape(port, inputs[i].size, next))
      return QKIT_BAD_SIZE;
    next += port.rank;
  }
  return program.run(sizes) ? QKIT_OK : QKIT_BAD_SIZE;
}

namespace {
/// Walks the dimensions of ports, as the size program has left them.
class ShapeReader {
public:
  static ShapeReader ofInputs(const int64_t *sizes) {
    return {sizes + 1, true};
  }
  static ShapeReader ofOutputs(const SizeProgram &program,
                               const int64_t *sizes) {
    return {sizes + program.workspaceRegister + 1, false};
  }

  int64_t read(int64_t stated) {
    return hasAll || stated < 0 ? *next++ : stated;
  }

  qkit_status check(const qkit_port &port, qkit_input buffer) {
    size_t bytes = port.element_size;
    for (size_t axis = 0; axis < port.rank; ++axis)
      if (__builtin_mul_overflow(bytes, read(port.shape[axis]), &bytes))
        return QKIT_BAD_SIZE;
    if (buffer.size > INT64_MAX || buffer.size != bytes)
      return QKIT_BAD_SIZE;
    bool isAligned =
        reinterpret_cast<uintptr_t>(buffer.data) % port.element_size == 0;
    return buffer.size == 0 || (buffer.data && isAligned) ? QKIT_OK
                                                          : QKIT_BAD_ARGUMENT;
  }

private:
  ShapeReader(const int64_t *next, bool hasAll) : next(next), hasAll(hasAll) {}

  const int64_t *next;
  bool hasAll;
};
} // namespace

qkit_status qkit::writeShapes(const SizeProgram &program, const int64_t *sizes,
                              int64_t *const *shapes) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  ShapeReader reader = ShapeReader::ofOutputs(program, sizes);
  for (size_t i = 0; shapes && i < signature.output_count; ++i) {
    const qkit_port &port = signature.outputs[i];
    if (port.rank > 0 && !shapes[i])
      return QKIT_BAD_ARGUMENT;
    for (size_t axis = 0; axis < port.rank; ++axis)
      shapes[i][axis] = reader.read(port.shape[axis]);
  }
  return QKIT_OK;
}

static bool overlap(qkit_input a, qkit_input b) {
  auto first = reinterpret_cast<uintptr_t>(a.data),
       second = reinterpret_cast<uintptr_t>(b.data);
  return a.size && b.size && first < second + b.size && second < first + a.size;
}

/// Returns whether that output may start with that input, and does.
static bool growsInPlace(size_t input, size_t output, const qkit_input *inputs,
                         const void *start) {
  for (size_t i = 0; i < qkitLibraryModel.tieCount; ++i)
    if (const LibraryModel::Tie &tie = qkitLibraryModel.ties[i];
        tie.appends && tie.input == input && tie.output == output)
      return inputs[input].data == start;
  return false;
}

/// Returns whether `written` overlaps an input, or one of the outputs before
/// it.
static bool overlapsAny(qkit_input written, const qkit_input *inputs,
                        const qkit_output *outputs, size_t outputCount) {
  for (size_t i = 0; i < qkitLibraryModel.signature.input_count; ++i)
    if (overlap(written, inputs[i]) &&
        !growsInPlace(i, outputCount, inputs, written.data))
      return true;
  for (size_t i = 0; i < outputCount; ++i)
    if (overlap(written, {outputs[i].data, outputs[i].size}))
      return true;
  return false;
}

static qkit_status checkBuffers(const SizeProgram &program,
                                const int64_t *sizes, const qkit_input *inputs,
                                const qkit_output *outputs) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  ShapeReader reader = ShapeReader::ofInputs(sizes);
  for (size_t i = 0; i < signature.input_count; ++i)
    if (qkit_status status = reader.check(signature.inputs[i], inputs[i]))
      return status;
  reader = ShapeReader::ofOutputs(program, sizes);
  for (size_t i = 0; i < signature.output_count; ++i) {
    qkit_input output = {outputs[i].data, outputs[i].size};
    if (qkit_status status = reader.check(signature.outputs[i], output))
      return status;
    if (overlapsAny(output, inputs, outputs, i))
      return QKIT_BAD_ARGUMENT;
  }
  return QKIT_OK;
}

qkit_status qkit::takeBuffers(const SizeProgram &program, const int64_t *sizes,
                              const qkit_input *inputs,
                              const qkit_output *outputs, qkit_input workspace,
                              size_t needed, void **buffers) {
  const qkit_signature &signature = qkitLibraryModel.signature;
  if (workspace.data && workspace.size < needed)
    return QKIT_SMALL_WORKSPACE;
  if (qkit_status status = checkBuffers(program, sizes, inputs, outputs))
    return status;
  if (workspace.data && overlapsAny({workspace.data, needed}, inputs, outputs,
                                    signature.output_count))
    return QKIT_BAD_ARGUMENT;
  for (size_t i = 0; i < signature.input_count; ++i)
    *buffers++ = const_cast<void *>(inputs[i].data);
  for (size_t i = 0; i < signature.output_count; ++i)
    *buffers++ = outputs[i].data;
  return QKIT_OK;
}

qkit_status qkit::toStatus(Fault::Kind kind) {
  using enum Fault::Kind;
  switch (kind) {
  case None:
    return QKIT_OK;
  case IndexOutOfRange:
  case IndexOutsideAxis:
    return QKIT_BAD_INDEX;
  case NotFinite:
  case RowTooWide:
    return QKIT_BAD_ROW;
  case NoMemory:
    return QKIT_NO_MEMORY;
  default:
    return QKIT_BAD_BAGS;
  }
}

// NOLINTBEGIN(readability-identifier-naming): these are the C header's names.
extern "C" const qkit_signature *qkit_model_signature() {
  return &qkitLibraryModel.signature;
}

extern "C" const char *qkit_model_describe(qkit_status status) {
  switch (status) {
  case QKIT_OK:
    return "no error";
  case QKIT_NO_MEMORY:
    return "not enough memory";
  case QKIT_UNSUPPORTED_CPU:
    return "the model has no target that this CPU can run";
  case QKIT_BAD_ARGUMENT:
    return "a pointer is null or misaligned, an output or the workspace "
           "overlaps another buffer, the thread count is not from 0 to 1024, "
           "or the run cannot be captured";
  case QKIT_BAD_SIZE:
    return "the size of an input or output does not suit its shape";
  case QKIT_SMALL_WORKSPACE:
    return "the workspace is too small";
  case QKIT_BAD_INDEX:
    return "an index is outside its table";
  case QKIT_BAD_BAGS:
    return "lengths, offsets or weights do not match their indices";
  case QKIT_BAD_ROW:
    return "a row to quantize is not finite, or its range is too wide";
  case QKIT_NO_DRIVER:
    return "there is no NVIDIA driver for CUDA 12 or later";
  case QKIT_UNSUPPORTED_GPU:
    return "there is no such GPU, or the model has no target that it can run";
  case QKIT_GPU_FAILURE:
    return "a call to the NVIDIA driver failed";
  }
  return "unknown status";
}
// NOLINTEND(readability-identifier-naming)
