// The least program around a compiled model: floats from stdin, to stdout.

#include "model.h"

#include <stdio.h>

static float sample[INPUTS], logits[OUTPUTS];

int main(void) {
  qkit_input input = {sample, sizeof sample};
  qkit_output output = {logits, sizeof logits};
  model_session *session;
  if (fread(sample, sizeof sample, 1, stdin) != 1 ||
      model_create(/*threads=*/1, &session) != QKIT_OK ||
      model_run(session, &input, &output, NULL, 0) != QKIT_OK)
    return 1;
  model_destroy(session);
  return fwrite(logits, sizeof logits, 1, stdout) != 1;
}
