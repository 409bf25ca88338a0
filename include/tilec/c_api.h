/* tilec's C interface, which is all that libtilec exports. tilec.h wraps it for C++.
 *
 * Every function may be called from any thread, and none lets an exception out. */
#ifndef TILEC_C_API_H
#define TILEC_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TILEC_API __attribute__((visibility("default")))

typedef enum tilec_status {
  TILEC_OK = 0,
  TILEC_COMPILE_ERROR = 1,    /* The source cannot be read or compiled. */
  TILEC_LAUNCH_ERROR = 2,     /* The arguments, the grid or the machine do not allow the launch. */
  TILEC_EXECUTION_ERROR = 3,  /* The kernel failed while it ran on the CPU or in the simulator. */
  TILEC_OUT_OF_RESOURCES = 4, /* The kernel needs more shared memory or threads than the GPU has. */
  TILEC_INTERNAL_ERROR = 5    /* A bug in tilec, or the host ran out of memory. */
} tilec_status;

/* The report for this thread's latest failure. It stays valid until the next. */
TILEC_API const char* tilec_last_error(void);
TILEC_API const char* tilec_version(void);

/* ---- Arguments */

typedef enum tilec_dtype {
  TILEC_BOOL = 1,
  TILEC_UINT8,
  TILEC_UINT16,
  TILEC_UINT32,
  TILEC_UINT64,
  TILEC_INT8,
  TILEC_INT16,
  TILEC_INT32,
  TILEC_INT64,
  TILEC_FLOAT8_E4M3,
  TILEC_FLOAT8_E5M2,
  TILEC_FLOAT16,
  TILEC_BFLOAT16,
  TILEC_FLOAT32,
  TILEC_FLOAT64
} tilec_dtype;

#define TILEC_UNKNOWN_SIZE SIZE_MAX

typedef struct tilec_memory {
  void* data;
  /* How much may be touched from `data` on. The CPU and the simulator need it, and so does tuning for an argument that
   * it resets or restores. Otherwise it may be TILEC_UNKNOWN_SIZE. */
  size_t bytes;
  tilec_dtype dtype;
} tilec_memory;

/* As Python's TensorDescriptor. The lists have `rank` entries, outermost first, and strides count elements. */
typedef struct tilec_descriptor {
  tilec_memory base;
  int32_t rank;
  int32_t pads_with_nan;
  int64_t shape[5];
  int64_t strides[5];
  int64_t block_shape[5];
} tilec_descriptor;

typedef enum tilec_kind {
  TILEC_NONE = 0,
  TILEC_TRUTH,      /* as.integer */
  TILEC_INTEGER,    /* as.integer. As in Python, its value decides its type, unless the parameter is annotated. */
  TILEC_UNSIGNED,   /* as.unsigned_integer */
  TILEC_REAL,       /* as.real */
  TILEC_STRING,     /* as.string, a compile-time value */
  TILEC_TYPE,       /* as.dtype, a compile-time value */
  TILEC_MEMORY,     /* as.memory */
  TILEC_DLPACK,     /* as.dlpack, which points to a DLTensor */
  TILEC_DESCRIPTOR, /* as.descriptor */
  TILEC_TUPLE       /* as.tuple */
} tilec_kind;

typedef struct tilec_argument {
  /* NULL for the next positional argument. Otherwise a parameter, or one of the options num_warps, num_stages,
   * num_ctas, maxnreg, enable_fp_fusion, launch_cooperative_grid, launch_pdl, debug and, for a simt kernel,
   * num_threads. */
  const char* name;
  tilec_kind kind;
  union {
    int64_t integer;
    uint64_t unsigned_integer;
    double real;
    const char* string;
    tilec_dtype dtype;
    tilec_memory memory;
    const void* dlpack;
    const tilec_descriptor* descriptor;
    struct {
      const struct tilec_argument* members;
      size_t count;
    } tuple;
  } as;
} tilec_argument;

/* ---- Modules: Python files, read without Python */

typedef struct tilec_module tilec_module;

/* Imports are looked for beside the file, at the root of its package, and in the folders of TILEC_PATH. */
TILEC_API tilec_status tilec_module_from_file(const char* path, tilec_module** module);
TILEC_API tilec_status tilec_module_from_string(const char* source, tilec_module** module);
/* Gives the global `value->name` a compile-time value. Call it before getting a kernel that uses the name. */
TILEC_API tilec_status tilec_module_define(tilec_module* module, const tilec_argument* value);
/* The name of a jit function, or NULL past the last. It lives as long as the module. */
TILEC_API const char* tilec_module_kernel_name(const tilec_module* module, size_t index);
TILEC_API void tilec_module_free(tilec_module* module);

/* ---- Kernels */

/* Holds the code compiled for each specialisation, and the autotuner's choices. It may outlive its module. */
typedef struct tilec_kernel tilec_kernel;

TILEC_API tilec_status tilec_kernel_from_module(tilec_module* module, const char* name, tilec_kernel** kernel);
TILEC_API void tilec_kernel_free(tilec_kernel* kernel);

typedef enum tilec_device {
  TILEC_DEFAULT_DEVICE = 0, /* As for Python: TILEC_DEVICE, or else a GPU if there is one. */
  TILEC_CUDA,               /* The calling thread's current GPU. */
  TILEC_CPU,
  TILEC_SIMULATOR
} tilec_device;

/* The device that TILEC_DEFAULT_DEVICE stands for. */
TILEC_API tilec_status tilec_default_device(tilec_device* device);

/* A launch's arguments, with those that defaults, heuristics and the autotuner have added. */
typedef struct tilec_meta tilec_meta;

TILEC_API tilec_status tilec_meta_integer(const tilec_meta* meta, const char* name, int64_t* value);

typedef struct tilec_launch_config {
  tilec_device device;
  int32_t capability; /* Such as 80. Zero is the GPU's own, or 90 without one. */
  void* stream;       /* A CUstream or cudaStream_t. */
  int64_t grid[3];
  /* Optional, for a grid that depends on tuned values. It fills in `grid`, which starts as 1, 1, 1. Any status but
   * TILEC_OK ends the launch. */
  tilec_status (*grid_function)(void* context, const tilec_meta* meta, int64_t grid[3]);
  void* grid_context;
} tilec_launch_config;

/* Specialises, compiles and tunes as needed, then launches. On a GPU it returns once the launch is queued. */
TILEC_API tilec_status tilec_launch(tilec_kernel* kernel, const tilec_launch_config* config,
                                    const tilec_argument* arguments, size_t count);

#ifdef __cplusplus
}
#endif

#endif
