// Runs relu.mlir and bags.mlir. This is both C99 and C++.

#include "bags.h"
#include "relu.h"

// A header may come twice.
#include "relu.h"

#include <stdio.h>

int main(void) {
  float x[] = {0, 255, -1, 255, 510, -2}, rows[6], sum[2];
  int32_t indices[] = {1, 2}, length = 2;
  qkit_input first = {x, sizeof x};
  qkit_input second[] = {
      {rows, sizeof rows}, {indices, sizeof indices}, {&length, sizeof length}};
  qkit_output middle = {rows, sizeof rows}, last = {sum, sizeof sum};

  relu_session *relu;
  bags_session *bags;
  if (relu_create(1, &relu) || bags_create(0, &bags) ||
      relu_run(relu, &first, &middle, NULL, 0) ||
      bags_run(bags, second, &last, NULL, 0))
    return 1;
  printf("%g %g\n", sum[0], sum[1]);
  relu_destroy(relu);
  bags_destroy(bags);
}
