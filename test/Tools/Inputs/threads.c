// Many threads run one session of bags.mlir, each with its own rows and batch.

#include "bags.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kCallers = 8, kRuns = 100, kMostBags = 4000 };

static bags_session *session;

/// Odd callers bring a workspace. The first one's runs fail, and only those.
static void *call(void *argument) {
  size_t caller = (size_t)argument, bags = kMostBags - 400 * caller;
  size_t size = caller % 2 ? bags_workspace_size(session) : 0;
  void *workspace = size ? malloc(size) : NULL;
  int32_t indices[kMostBags], lengths[kMostBags];
  for (size_t i = 0; i < bags; ++i) {
    indices[i] = caller == 0 ? 3 : i % 3;
    lengths[i] = 1;
  }

  for (int run = 0; run < kRuns; ++run) {
    float x = caller * kRuns + run, sums[kMostBags][2];
    float rows[3][2] = {{x, x + 255}, {x + 1, x + 256}, {x + 510, x}};
    qkit_input inputs[] = {
        {rows, sizeof rows}, {indices, 4 * bags}, {lengths, 4 * bags}};
    qkit_output output = {sums, sizeof sums[0] * bags};
    qkit_status status = bags_run(session, inputs, &output, workspace, size);
    assert(status == (caller == 0 ? QKIT_BAD_INDEX : QKIT_OK));
    for (size_t i = 0; status == QKIT_OK && i < bags; ++i)
      assert(sums[i][0] == rows[i % 3][0] && sums[i][1] == rows[i % 3][1]);
  }
  free(workspace);
  return NULL;
}

int main(void) {
  assert(bags_create(3, &session) == QKIT_OK);
  pthread_t callers[kCallers];
  for (size_t i = 0; i < kCallers; ++i)
    assert(pthread_create(&callers[i], NULL, call, (void *)i) == 0);

  // A child inherits the session in mid-run, and none of its threads.
  if (fork() == 0) {
    call((void *)2);
    bags_destroy(session);
    _exit(0);
  }
  int status;
  assert(wait(&status) > 0 && status == 0);

  for (size_t i = 0; i < kCallers; ++i)
    pthread_join(callers[i], NULL);
  bags_destroy(session);
}
