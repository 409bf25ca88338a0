/* Memory that both the host and the GPU can use. A real program would link CUDA and call cudaMalloc; these examples
 * open the driver by hand, so that they build on a machine without it. */
#pragma once

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static inline void find_in_driver(const char* symbol, void* function) {
  const char* path = getenv("TILEC_LIBCUDA");
  void* address = dlsym(dlopen(path != NULL ? path : "libcuda.so.1", RTLD_LAZY), symbol);
  memcpy(function, &address, sizeof address);
}

/* Makes GPU 0's primary context current, and says whether there is such a GPU. */
static inline int start_gpu(void) {
  int (*init)(unsigned), (*retain)(void**, int), (*set_current)(void*);
  void* context = NULL;
  find_in_driver("cuInit", &init);
  find_in_driver("cuDevicePrimaryCtxRetain", &retain);
  find_in_driver("cuCtxSetCurrent", &set_current);
  return init != NULL && init(0) == 0 && retain(&context, 0) == 0 && set_current(context) == 0;
}

/* Pinned memory, which lasts until the program ends. */
static inline void* allocate_for_gpu(size_t bytes) {
  int (*allocate)(void**, size_t);
  void* memory = NULL;
  find_in_driver("cuMemAllocHost_v2", &allocate);
  if (allocate(&memory, bytes) != 0) abort();
  return memory;
}

static inline void wait_for_gpu(void) {
  int (*synchronize)(void*);
  find_in_driver("cuStreamSynchronize", &synchronize);
  if (synchronize(NULL) != 0) abort();
}
