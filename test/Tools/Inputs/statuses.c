// Brings about each status but that of an old CPU, with the model in bags.mlir.
// It is linked with --wrap for the functions that allocate.

#include "bags.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int callocFails, alignedFails;

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
  return callocFails ? NULL : __real_calloc(count, size);
}

int __real_posix_memalign(void **memory, size_t alignment, size_t size);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
  return alignedFails ? ENOMEM : __real_posix_memalign(memory, alignment, size);
}

static bags_session *session;
static float rows[] = {0, 255, 1, 256, 510, 0}, sums[4];
static int32_t indices[] = {0, 2, 1}, lengths[] = {2, 1};
static qkit_input inputs[] = {
    {rows, sizeof rows}, {indices, sizeof indices}, {lengths, sizeof lengths}};
static qkit_output output = {sums, sizeof sums};

static qkit_status run(void) {
  return bags_run(session, inputs, &output, NULL, 0);
}

static void expectSums(void *workspace, size_t size) {
  const float expected[] = {510, 255, 1, 256};
  memset(sums, 0, sizeof sums);
  assert(bags_run(session, inputs, &output, workspace, size) == QKIT_OK);
  assert(memcmp(sums, expected, sizeof sums) == 0);
}

/// One wrong value gives the status, and does the session no harm.
#define EXPECT(status, variable, wrong)                                        \
  do {                                                                         \
    __typeof__(variable) right = variable;                                     \
    variable = wrong;                                                          \
    assert(run() == status);                                                   \
    variable = right;                                                          \
    expectSums(NULL, 0);                                                       \
  } while (0)

static void testSignature(void) {
  const qkit_signature *signature = bags_signature();
  assert(signature->input_count == 3 && signature->output_count == 1);
  const qkit_port *list = &signature->inputs[1], *result = signature->outputs;
  assert(!strcmp(list->name, "indices") && !strcmp(list->type, "int32"));
  assert(list->element_size == 4 && list->rank == 1 && list->shape[0] == -1);
  assert(!strcmp(result->name, "sums") && !strcmp(result->type, "float32"));
  assert(result->rank == 2 && result->shape[0] == -1 && result->shape[1] == 2);
}

static void testCreating(void) {
  assert(bags_create(1, NULL) == QKIT_BAD_ARGUMENT);
  assert(bags_create(-1, &session) == QKIT_BAD_ARGUMENT);
  assert(bags_create(1025, &session) == QKIT_BAD_ARGUMENT);
  alignedFails = 1;
  assert(bags_create(2, &session) == QKIT_NO_MEMORY && !session);
  alignedFails = 0;
  assert(run() == QKIT_BAD_ARGUMENT);
  bags_destroy(NULL);
  assert(bags_create(2, &session) == QKIT_OK);
}

static void testMemory(void) {
  EXPECT(QKIT_NO_MEMORY, alignedFails, 1);
  EXPECT(QKIT_NO_MEMORY, callocFails, 1);

  size_t size = bags_workspace_size(session);
  char *workspace = malloc(size + 64);
  for (int offset = 0; offset < 64; ++offset)
    expectSums(memset(workspace + offset, 0xFF, size), size);
  assert(bags_run(session, inputs, &output, workspace, size - 1) ==
         QKIT_SMALL_WORKSPACE);
  free(workspace);
}

static void testBuffers(void) {
  assert(bags_run(session, NULL, &output, NULL, 0) == QKIT_BAD_ARGUMENT);
  assert(bags_run(session, inputs, NULL, NULL, 0) == QKIT_BAD_ARGUMENT);
  EXPECT(QKIT_BAD_ARGUMENT, inputs[0].data, NULL);
  EXPECT(QKIT_BAD_ARGUMENT, inputs[0].data, (char *)rows + 1);
  EXPECT(QKIT_BAD_ARGUMENT, output.data, NULL);
  EXPECT(QKIT_BAD_ARGUMENT, output.data, rows + 2);
  EXPECT(QKIT_BAD_SIZE, inputs[0].size, sizeof rows - 8);
  EXPECT(QKIT_BAD_SIZE, inputs[1].size, sizeof indices - 1);
  EXPECT(QKIT_BAD_SIZE, inputs[1].size, SIZE_MAX - 3);
  EXPECT(QKIT_BAD_SIZE, inputs[2].size, sizeof lengths / 2);
  EXPECT(QKIT_BAD_SIZE, output.size, sizeof sums + 8);

  // A workspace is written too.
  size_t size = bags_workspace_size(session);
  void *workspace = calloc(size, 1);
  qkit_output inside = {workspace, sizeof sums};
  assert(bags_run(session, inputs, &inside, workspace, size) ==
         QKIT_BAD_ARGUMENT);
  qkit_input moved[] = {{workspace, sizeof rows}, inputs[1], inputs[2]};
  assert(bags_run(session, moved, &output, workspace, size) ==
         QKIT_BAD_ARGUMENT);
  free(workspace);

  qkit_input none[] = {inputs[0], {NULL, 0}, {NULL, 0}};
  qkit_output nothing = {NULL, 0};
  assert(bags_run(session, none, &nothing, NULL, 0) == QKIT_OK);
}

static void testValues(void) {
  EXPECT(QKIT_BAD_INDEX, indices[1], 3);
  EXPECT(QKIT_BAD_INDEX, indices[1], -1);
  EXPECT(QKIT_BAD_BAGS, lengths[0], -1);
  EXPECT(QKIT_BAD_BAGS, lengths[0], 1);
  EXPECT(QKIT_BAD_BAGS, lengths[0], 3);
  EXPECT(QKIT_BAD_ROW, rows[3], NAN);
}

static void testDescriptions(void) {
  for (int status = QKIT_OK; status <= QKIT_GPU_FAILURE; ++status)
    assert(strcmp(bags_describe(status), "unknown status") != 0);
  assert(strcmp(bags_describe(QKIT_GPU_FAILURE + 1), "unknown status") == 0);
}

int main(void) {
  testSignature();
  testCreating();
  testMemory();
  testBuffers();
  testValues();
  testDescriptions();
  bags_destroy(session);
}
