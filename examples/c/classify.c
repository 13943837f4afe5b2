// Prints the class of each sample in a file of raw floats. It suits any model
// that takes one sample of float32 to one row of float32 scores.

#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(int holds, const char *message) {
  if (holds)
    return;
  fprintf(stderr, "classify: %s\n", message);
  exit(EXIT_FAILURE);
}

static void check(qkit_status status) {
  require(status == QKIT_OK, model_describe(status));
}

/// Returns the bytes of a batch of one.
static size_t count_bytes(const qkit_port *port) {
  require(strcmp(port->type, "float32") == 0, "expects a model of float32");
  size_t bytes = port->element_size;
  for (size_t axis = 0; axis < port->rank; ++axis)
    bytes *= port->shape[axis] < 0 ? 1 : port->shape[axis];
  return bytes;
}

static size_t find_largest(const float *scores, size_t count) {
  size_t best = 0;
  for (size_t i = 1; i < count; ++i)
    if (scores[i] > scores[best])
      best = i;
  return best;
}

int main(int argc, char **argv) {
  require(argc == 2, "expects one argument, a file of samples");
  FILE *file = fopen(argv[1], "rb");
  require(file != NULL, "cannot open the file");

  const qkit_signature *signature = model_signature();
  require(signature->input_count == 1 && signature->output_count == 1,
          "expects a model with one input and one output");
  size_t sample_bytes = count_bytes(&signature->inputs[0]);
  size_t score_bytes = count_bytes(&signature->outputs[0]);
  float *sample = malloc(sample_bytes), *scores = malloc(score_bytes);
  check(sample && scores ? QKIT_OK : QKIT_NO_MEMORY);

  model_session *session;
  check(model_create(/*threads=*/0, &session));
  qkit_input input = {sample, sample_bytes};
  qkit_output output = {scores, score_bytes};
  for (size_t bytes; (bytes = fread(sample, 1, sample_bytes, file)) > 0;) {
    require(bytes == sample_bytes, "the file ends inside a sample");
    check(model_run(session, &input, &output, /*workspace=*/NULL, 0));
    printf("%zu\n", find_largest(scores, score_bytes / sizeof(float)));
  }
  require(!ferror(file), "cannot read the file");

  model_destroy(session);
  free(scores);
  free(sample);
  fclose(file);
}
