// A program in C, with no framework, plans and runs a call through the shared library.

#include <stdio.h>
#include <stdlib.h>

#include "cc/capi/keras_scan.h"

#define REQUIRE(condition) \
  if (!(condition)) return fprintf(stderr, "Line %d: %s\n", __LINE__, #condition), EXIT_FAILURE

enum { kRows = 16, kSteps = 1 << 15 };

static void RunAtOnce(void* count, void (*task)(void*), void* argument) {
  ++*(int*)count;
  task(argument);
}

int main(void) {
  const int64_t sizes[] = {kRows, kSteps};
  const KerasScanOperand x = {kKerasScanInt32, sizeof(int32_t), 2, sizes};
  const KerasScanAttribute attributes[] = {{"combiner", "sum", 0}, {"axis", NULL, 1}};
  KerasScanPlan* plan;
  REQUIRE(!KerasScanMakePlan("Scan", attributes, 2, &x, 1, &plan));
  REQUIRE(plan->result_count == 1 && plan->results[0].may_reuse == 0);

  static int32_t values[kRows][kSteps];
  void* const in_place[] = {values, values};
  void* const workspace = malloc(KerasScanCpuWorkspaceBytes(plan));
  int scheduled = 0;
  const KerasScanThreads threads = {2, &scheduled, RunAtOnce};
  for (int i = 0; i < kRows * kSteps; ++i) values[i / kSteps][i % kSteps] = 1;
  for (int run = 0; run < 2; ++run)
    REQUIRE(!KerasScanRunOnCpu(plan, in_place, workspace, &threads));
  for (int i = 0; i < kRows * kSteps; ++i) {
    const int count = i % kSteps + 1;
    REQUIRE(values[i / kSteps][i % kSteps] == count * (count + 1) / 2);
  }
  REQUIRE(scheduled > 0);
  free(workspace);
  KerasScanFreePlan(plan);
}
