// Runs the compiled library `model` once, with a guard page after each buffer.
//
// The arguments are the bytes of each input and then each output, and perhaps
// every dimension of each input. The inputs come from stdin.
// Stdout gets a line with the target's name, and the outputs.

#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kThreads = 2, kMostPorts = 8, kMostAxes = 8, kBadTransfer = 2 };

/// Returns memory that is not zero, and is followed by a page that faults.
static void *allocate(size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE), size = (bytes + page - 1) / page * page;
  char *memory = mmap(NULL, size + page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + size, page, PROT_NONE);
  return memset(memory + size - bytes, 0xA5, bytes);
}

static void check(qkit_status status) {
  if (status == QKIT_OK)
    return;
  fputs(model_describe(status), stderr);
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  const qkit_signature *signature = model_signature();
  if ((size_t)argc < 1 + signature->input_count + signature->output_count)
    return kBadTransfer;
  qkit_input inputs[kMostPorts];
  qkit_output outputs[kMostPorts];
  for (size_t i = 0; i < signature->input_count; ++i) {
    size_t size = atol(*++argv);
    void *data = allocate(size);
    if (fread(data, 1, size, stdin) != size)
      return kBadTransfer;
    inputs[i] = (qkit_input){data, size};
  }
  for (size_t i = 0; i < signature->output_count; ++i) {
    size_t size = atol(*++argv);
    outputs[i] = (qkit_output){allocate(size), size};
  }

  model_session *session;
  check(model_create(kThreads, &session));
  size_t size = model_workspace_size(session);
  if (argv[1]) {
    int64_t sizes[kMostPorts][kMostAxes];
    const int64_t *shapes[kMostPorts];
    for (size_t i = 0; i < signature->input_count; ++i) {
      shapes[i] = sizes[i];
      for (size_t axis = 0; axis < signature->inputs[i].rank; ++axis)
        sizes[i][axis] = atol(*++argv);
    }
    check(model_measure(session, shapes, NULL, &size));
    check(model_run_shapes(session, shapes, inputs, outputs, allocate(size),
                           size));
  } else {
    check(model_run(session, inputs, outputs, allocate(size), size));
  }
  puts(model_target(session));
  for (size_t i = 0; i < signature->output_count; ++i)
    fwrite(outputs[i].data, 1, outputs[i].size, stdout);
  model_destroy(session);
}
