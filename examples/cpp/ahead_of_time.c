/* Launches a kernel that tilecc compiled during the build. It links neither tilec nor Python. */

#include <stdio.h>

#include "add_kernel.h"
#include "gpu_memory.h"

enum { COUNT = 3000 };

static int report(const char* problem) {
  if (problem != NULL) fprintf(stderr, "%s\n", problem);
  return problem != NULL;
}

int main(void) {
  add_kernel_t add;
  if (report(add_kernel_load(&add, add_kernel_bundle, add_kernel_bundle_size)) || !start_gpu()) return 1;

  float* x = allocate_for_gpu(COUNT * sizeof(float));
  float* out = allocate_for_gpu(COUNT * sizeof(float));
  for (int i = 0; i < COUNT; ++i) x[i] = (float)i;
  if (report(add_kernel_launch(&add, NULL, (COUNT + 1023) / 1024, 1, 1, x, x, out, COUNT))) return 1;
  wait_for_gpu();
  for (int i = 0; i < COUNT; ++i) {
    if (out[i] != 2 * x[i]) return report("add is wrong");
  }
  puts("add is right");

  /* The signature promised aligned pointers, so this launch is refused. */
  puts(add_kernel_launch(&add, NULL, 1, 1, 1, x + 1, x, out, 16));
  add_kernel_unload(&add);
  return 0;
}
