/* Loads and launches the bundles that tilecc writes, with nothing but NVIDIA's driver. tilecc puts a copy of this file
 * beside each kernel's header. It is C99 and C++; link with -ldl where the C library needs that.
 *
 * Functions give NULL on success, and otherwise a message that stays valid until the thread's next call. */
#ifndef TILEC_BUNDLE_H
#define TILEC_BUNDLE_H

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(modernize-use-nullptr): this is C too. */

/* ---- The format: little-endian 64-bit words. A header is followed by its images. */

#define TILEC_BUNDLE_MAGIC "TILECBND"
#define TILEC_BUNDLE_VERSION 1
#define TILEC_BUNDLE_MAX_MAPS 24

typedef struct tilec_bundle_header {
  char magic[8];
  uint64_t version;
  uint64_t bytes;     /* Of the whole bundle. */
  uint64_t checksum;  /* Of all that follows this header. */
  uint64_t signature; /* Identifies the parameters and what is assumed of them. */
  uint64_t image_count;
} tilec_bundle_header;

/* Followed by the recipes, the entry's name and the code. The first image that suits a GPU is used. If it has tensor
 * maps, the next is the same kernel without them, for arguments that no map can hold. */
typedef struct tilec_bundle_image {
  uint64_t oldest_gpu; /* Compute capabilities. */
  uint64_t newest_gpu;
  uint64_t threads;
  uint64_t shared_bytes;
  uint64_t map_count;
  uint64_t recipe_words;
  uint64_t entry_words;
  uint64_t code_words; /* A cubin, or PTX. */
} tilec_bundle_image;

/* A recipe is the element type, its bytes, the rank, the swizzle and the fill, as cuTensorMapEncodeTiled numbers them;
 * the box; and then values for the address, each extent and each outer stride. A value is a count of steps, and a step
 * and an operand for each, which run on a stack. */
enum {
  TILEC_STEP_CONSTANT,
  TILEC_STEP_PARAMETER,
  TILEC_STEP_ADD,
  TILEC_STEP_SUB,
  TILEC_STEP_MUL,
  TILEC_STEP_DIV,
  TILEC_STEP_WRAP32
};

static inline uint64_t tilec_bundle_checksum(const void* data, size_t bytes) {
  uint64_t hash = 0xCBF29CE484222325u;
  for (size_t i = 0; i < bytes; ++i) hash = (hash ^ ((const unsigned char*)data)[i]) * 0x100000001B3u;
  return hash;
}

/* ---- Loading */

typedef struct tilec_bundle_code {
  const tilec_bundle_image* image;
  void* module;
  void* function;
} tilec_bundle_code;

/* A kernel that is loaded into one context. Any number of threads may launch it at once. */
typedef struct tilec_bundle {
  void* driver;
  int driver_version;
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
  int (*encode)(void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*, const uint32_t*, int,
                int, int, int);
  uint64_t* words;
  tilec_bundle_code code[2];
} tilec_bundle;

static inline const char* tilec_bundle_fail(const char* name, const char* problem, int status) {
  static __thread char message[512];
  snprintf(message, sizeof message, status != 0 ? "%s: %s (CUDA error %d)" : "%s: %s", name, problem, status);
  return message;
}

/* Sets the function pointer at `function`, and says whether the driver has the symbol. */
static inline int tilec_bundle_find(const tilec_bundle* bundle, const char* symbol, void* function) {
  void* address = dlsym(bundle->driver, symbol);
  memcpy(function, &address, sizeof address);
  return address != NULL;
}

static inline void tilec_bundle_unload(tilec_bundle* bundle) {
  int (*unload)(void*);
  for (int i = 0; i < 2; ++i) {
    if (bundle->code[i].module != NULL && tilec_bundle_find(bundle, "cuModuleUnload", &unload)) {
      unload(bundle->code[i].module);
    }
  }
  free(bundle->words);
  memset(bundle, 0, sizeof *bundle);
}

static inline const char* tilec_bundle_check(const void* data, size_t bytes, uint64_t signature) {
  tilec_bundle_header header;
  if (bytes > 0 && memcmp(data, TILEC_BUNDLE_MAGIC, bytes < 8 ? bytes : 8) != 0) return "this is not a tilec bundle";
  if (bytes < sizeof header) return "the bundle is truncated";
  memcpy(&header, data, sizeof header);
  if (header.version > TILEC_BUNDLE_VERSION)
    return "the bundle is newer than this program's header, which reads version 1";
  if (bytes < header.bytes) return "the bundle is truncated";
  if (bytes != header.bytes || header.version != TILEC_BUNDLE_VERSION ||
      header.checksum != tilec_bundle_checksum((const char*)data + sizeof header, bytes - sizeof header)) {
    return "the bundle is damaged";
  }
  return header.signature == signature ? NULL : "the bundle has another kernel or signature than this program's header";
}

/* Opens the driver and finds the current context's compute capability. A thread with no context gets GPU 0's. */
static inline const char* tilec_bundle_start(tilec_bundle* bundle, int* capability, int* status) {
  int (*init)(unsigned), (*version)(int*), (*get_context)(void**), (*retain)(void**, int), (*set_context)(void*);
  int (*get_device)(int*), (*attribute)(int*, int, int);
  const char* path = getenv("TILEC_LIBCUDA");
  bundle->driver = dlopen(path != NULL ? path : "libcuda.so.1", RTLD_LAZY);
  if (bundle->driver == NULL) return "no NVIDIA driver is installed";
  if (!tilec_bundle_find(bundle, "cuInit", &init) || !tilec_bundle_find(bundle, "cuDriverGetVersion", &version) ||
      !tilec_bundle_find(bundle, "cuCtxGetCurrent", &get_context) ||
      !tilec_bundle_find(bundle, "cuDevicePrimaryCtxRetain", &retain) ||
      !tilec_bundle_find(bundle, "cuCtxSetCurrent", &set_context) ||
      !tilec_bundle_find(bundle, "cuCtxGetDevice", &get_device) ||
      !tilec_bundle_find(bundle, "cuDeviceGetAttribute", &attribute) ||
      !tilec_bundle_find(bundle, "cuLaunchKernel", &bundle->launch) ||
      !tilec_bundle_find(bundle, "cuTensorMapEncodeTiled", &bundle->encode)) {
    return "the NVIDIA driver is too old: CUDA 12.0 or later is needed";
  }
  void* context = NULL;
  int device = 0, major = 0, minor = 0;
  if ((*status = init(0)) || (*status = version(&bundle->driver_version)) || (*status = get_context(&context)) ||
      (context == NULL && ((*status = retain(&context, 0)) || (*status = set_context(context)))) ||
      (*status = get_device(&device)) || (*status = attribute(&major, 75, device)) ||
      (*status = attribute(&minor, 76, device))) {
    return "the NVIDIA driver failed to start";
  }
  *capability = 10 * major + minor;
  return NULL;
}

static inline const tilec_bundle_image* tilec_bundle_next(const tilec_bundle_image* image) {
  return (const tilec_bundle_image*)((const uint64_t*)(image + 1) + image->recipe_words + image->entry_words +
                                     image->code_words);
}

static inline int tilec_bundle_load_code(const tilec_bundle* bundle, const tilec_bundle_image* image,
                                         tilec_bundle_code* code) {
  enum { NOT_FOUND = 500, MAX_DYNAMIC_SHARED_BYTES = 8 };
  int (*load)(void**, const void*), (*get_function)(void**, void*, const char*), (*set_attribute)(void*, int, int);
  if (!tilec_bundle_find(bundle, "cuModuleLoadData", &load) ||
      !tilec_bundle_find(bundle, "cuModuleGetFunction", &get_function) ||
      !tilec_bundle_find(bundle, "cuFuncSetAttribute", &set_attribute)) {
    return NOT_FOUND;
  }
  const uint64_t* entry = (const uint64_t*)(image + 1) + image->recipe_words;
  code->image = image;
  int status = load(&code->module, entry + image->entry_words);
  if (status == 0) status = get_function(&code->function, code->module, (const char*)entry);
  if (status == 0) status = set_attribute(code->function, MAX_DYNAMIC_SHARED_BYTES, (int)image->shared_bytes);
  return status;
}

/* Tries each image that suits the GPU, so that a driver too old for the cubin can still take the PTX. */
static inline const char* tilec_bundle_choose(tilec_bundle* bundle, uint64_t capability, int* status) {
  const tilec_bundle_header* header = (const tilec_bundle_header*)bundle->words;
  const tilec_bundle_image* image = (const tilec_bundle_image*)(header + 1);
  for (uint64_t i = 0; i < header->image_count; ++i, image = tilec_bundle_next(image)) {
    if (capability < image->oldest_gpu || capability > image->newest_gpu) continue;
    *status = tilec_bundle_load_code(bundle, image, &bundle->code[0]);
    if (*status == 0 && image->map_count > 0) {
      *status = tilec_bundle_load_code(bundle, tilec_bundle_next(image), &bundle->code[1]);
    }
    if (*status == 0) return NULL;
  }
  return *status != 0 ? "the driver refused the bundle's code"
                      : "the bundle has no code for this GPU: add its architecture to tilecc's --arch";
}

/* Loads into the calling thread's current context. It copies `data`. */
static inline const char* tilec_bundle_load(tilec_bundle* bundle, const char* name, uint64_t signature,
                                            const void* data, size_t bytes) {
  int capability = 0, status = 0;
  memset(bundle, 0, sizeof *bundle);
  const char* problem = tilec_bundle_check(data, bytes, signature);
  if (problem == NULL && (bundle->words = (uint64_t*)malloc(bytes)) == NULL) problem = "out of memory";
  if (problem == NULL) {
    memcpy(bundle->words, data, bytes);
    problem = tilec_bundle_start(bundle, &capability, &status);
  }
  if (problem == NULL) problem = tilec_bundle_choose(bundle, (uint64_t)capability, &status);
  if (problem == NULL) return NULL;
  tilec_bundle_unload(bundle);
  return tilec_bundle_fail(name, problem, status);
}

static inline const char* tilec_bundle_load_file(tilec_bundle* bundle, uint64_t signature, const char* path) {
  memset(bundle, 0, sizeof *bundle);
  FILE* file = fopen(path, "rb");
  if (file == NULL) return tilec_bundle_fail(path, "the bundle cannot be opened", 0);
  const long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void* data = size >= 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size + 1) : NULL;
  const char* problem = data != NULL
                            ? tilec_bundle_load(bundle, path, signature, data, fread(data, 1, (size_t)size, file))
                            : tilec_bundle_fail(path, "the bundle cannot be read", 0);
  free(data);
  fclose(file);
  return problem;
}

/* ---- Launching */

static inline uint64_t tilec_bundle_evaluate(const uint64_t** cursor, const int64_t* arguments) {
  uint64_t stack[32] = {0};
  size_t depth = 0;
  for (uint64_t steps = *(*cursor)++; steps > 0; --steps) {
    const uint64_t step = *(*cursor)++;
    const uint64_t operand = *(*cursor)++;
    if (step == TILEC_STEP_CONSTANT || step == TILEC_STEP_PARAMETER) {
      stack[depth++] = step == TILEC_STEP_CONSTANT ? operand : (uint64_t)arguments[operand];
    } else if (step == TILEC_STEP_WRAP32) {
      stack[depth - 1] = (uint64_t)(int32_t)stack[depth - 1];
    } else {
      const uint64_t right = stack[--depth];
      uint64_t* left = &stack[depth - 1];
      if (step == TILEC_STEP_ADD) *left += right;
      if (step == TILEC_STEP_SUB) *left -= right;
      if (step == TILEC_STEP_MUL) *left *= right;
      if (step == TILEC_STEP_DIV) *left = (int64_t)right <= 0 ? 0 : (uint64_t)((int64_t)*left / (int64_t)right);
    }
  }
  return stack[0];
}

/* Reads one recipe, and says whether the arguments give a map. */
static inline int tilec_bundle_encode(const tilec_bundle* bundle, const uint64_t** cursor, const int64_t* arguments,
                                      uint64_t* map) {
  enum { NO_INTERLEAVE = 0, L2_PROMOTION_128B = 2 };
  const uint32_t element_strides[5] = {1, 1, 1, 1, 1};
  const uint64_t* fields = *cursor;
  const uint32_t rank = (uint32_t)fields[2];
  uint64_t extents[5] = {0}, strides[5] = {0};
  uint32_t box[5];
  *cursor += 5;
  for (uint32_t axis = 0; axis < rank; ++axis) box[axis] = (uint32_t) * (*cursor)++;
  const uint64_t address = tilec_bundle_evaluate(cursor, arguments);
  for (uint32_t axis = 0; axis < rank; ++axis) extents[axis] = tilec_bundle_evaluate(cursor, arguments);
  double span = (double)(extents[0] * fields[1]);
  for (uint32_t axis = 1; axis < rank; ++axis) {
    strides[axis - 1] = tilec_bundle_evaluate(cursor, arguments);
    span += (double)(extents[axis] - 1) * (double)strides[axis - 1];
  }
  if (address == 0 ||
      bundle->encode(map, (int)fields[0], rank, (void*)(uintptr_t)address, extents, strides, box, element_strides,
                     NO_INTERLEAVE, (int)fields[3], L2_PROMOTION_128B, (int)fields[4]) != 0) {
    return 0;
  }
  /* Drivers up to CUDA 13.1 set a bit that is only valid for tensors of at least 128 KiB. A map that spans all memory
   * says nothing of the tensor at its base. */
  if (bundle->driver_version <= 13010 && (span < 128 * 1024 || span > (double)((uint64_t)1 << 56)))
    map[1] &= ~((uint64_t)1 << 21);
  return 1;
}

/* `arguments` has each parameter's value. `parameters` is room for `count + TILEC_BUNDLE_MAX_MAPS` pointers. */
static inline const char* tilec_bundle_launch(const tilec_bundle* bundle, const char* name, void* stream,
                                              const unsigned grid[3], int64_t* arguments, size_t count,
                                              void** parameters) {
  uint64_t maps[TILEC_BUNDLE_MAX_MAPS][16] __attribute__((aligned(128)));
  const tilec_bundle_code* code = &bundle->code[0];
  if (code->function == NULL) return tilec_bundle_fail(name, "the bundle is not loaded", 0);
  if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0) return NULL;
  if (grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535) {
    return tilec_bundle_fail(name, "the grid is too large: the limits are 2147483647, 65535 and 65535", 0);
  }
  for (size_t i = 0; i < count; ++i) parameters[i] = &arguments[i];
  const uint64_t* recipe = (const uint64_t*)(code->image + 1);
  for (uint64_t i = 0; i < code->image->map_count; ++i) {
    parameters[count + i] = maps[i];
    if (!tilec_bundle_encode(bundle, &recipe, arguments, maps[i])) code = &bundle->code[1];
  }
  const int status = bundle->launch(code->function, grid[0], grid[1], grid[2], (unsigned)code->image->threads, 1, 1,
                                    (unsigned)code->image->shared_bytes, stream, parameters, NULL);
  return status == 0 ? NULL : tilec_bundle_fail(name, "the launch failed", status);
}

/* NOLINTEND(modernize-use-nullptr) */

#endif
