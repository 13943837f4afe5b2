// Runs the CUDA library `model` as library_runner.c runs one for a CPU, with
// the same arguments. It runs it three ways, and all must agree: with no
// workspace, with one, and from a graph.

#include "model.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostPorts = 8, kMostAxes = 8, kBadTransfer = 2 };
enum { kNonBlocking = 1, kGarbage = 0xA5 };

static void *driver, *stream;

/// The driver's parameters are all integers or pointers of up to 64 bits.
static void call(const char *name, const void *first, const void *second,
                 size_t third, const void *fourth) {
  int (*function)(const void *, const void *, size_t, const void *) =
      dlsym(driver, name);
  if (function(first, second, third, fourth) != 0)
    abort();
}

static void *allocate(size_t bytes) {
  void *address;
  call("cuMemAlloc_v2", &address, (void *)(bytes ? bytes : 1), 0, NULL);
  return address;
}

static void check(qkit_status status) {
  if (status == QKIT_OK)
    return;
  fprintf(stderr, "%d: %s", status, model_describe(status));
  exit(EXIT_FAILURE);
}

/// Returns all outputs, one after another, and spoils them for the next run.
static char *takeOutputs(const qkit_output *outputs, size_t total) {
  char *all = malloc(total), *next = all;
  for (size_t i = 0; i < model_signature()->output_count; ++i) {
    size_t size = outputs[i].size;
    call("cuMemcpyDtoHAsync_v2", next, outputs[i].data, size, stream);
    call("cuMemsetD8Async", outputs[i].data, (void *)kGarbage, size, stream);
    next += size;
  }
  call("cuStreamSynchronize", stream, NULL, 0, NULL);
  return all;
}

int main(int argc, char **argv) {
  const qkit_signature *signature = model_signature();
  if ((size_t)argc < 1 + signature->input_count + signature->output_count)
    return kBadTransfer;
  model_session *session;
  check(model_create(0, &session));

  void *context, *graph, *runnable;
  driver = dlopen(getenv("QKIT_CUDA_DRIVER"), RTLD_NOW);
  call("cuDevicePrimaryCtxRetain", &context, NULL, 0, NULL);
  call("cuCtxPushCurrent_v2", context, NULL, 0, NULL);
  call("cuStreamCreate", &stream, (void *)kNonBlocking, 0, NULL);

  qkit_input inputs[kMostPorts];
  qkit_output outputs[kMostPorts];
  for (size_t i = 0; i < signature->input_count; ++i) {
    size_t size = atol(*++argv);
    void *data = malloc(size);
    if (fread(data, 1, size, stdin) != size)
      return kBadTransfer;
    inputs[i] = (qkit_input){allocate(size), size};
    call("cuMemcpyHtoDAsync_v2", inputs[i].data, data, size, stream);
  }
  size_t total = 0, size;
  for (size_t i = 0; i < signature->output_count; ++i) {
    total += size = atol(*++argv);
    outputs[i] = (qkit_output){allocate(size), size};
  }
  int64_t sizes[kMostPorts][kMostAxes];
  const int64_t *shapes[kMostPorts];
  for (size_t i = 0; i < signature->input_count; ++i) {
    shapes[i] = sizes[i];
    for (size_t axis = 0; axis < signature->inputs[i].rank; ++axis)
      sizes[i][axis] = atol(*++argv);
  }

  check(model_run(session, shapes, inputs, outputs, NULL, 0, stream));
  char *first = takeOutputs(outputs, total);

  check(model_measure(session, shapes, NULL, &size));
  void *workspace = allocate(size);
  check(model_run(session, shapes, inputs, outputs, workspace, size, stream));
  if (memcmp(first, takeOutputs(outputs, total), total) != 0)
    abort();

  call("cuStreamBeginCapture_v2", stream, NULL, 0, NULL);
  check(model_run_unchecked(session, shapes, inputs, outputs, workspace, size,
                            stream));
  call("cuStreamEndCapture", stream, &graph, 0, NULL);
  call("cuGraphInstantiateWithFlags", &runnable, graph, 0, NULL);
  call("cuGraphLaunch", runnable, stream, 0, NULL);
  if (memcmp(first, takeOutputs(outputs, total), total) != 0)
    abort();

  puts(model_target(session));
  fwrite(first, 1, total, stdout);
  model_destroy(session);
}
