#pragma once

#include <string>

#include "cuda/assembler.h"
#include "gpu/compile.h"
#include "runtime/disk_cache.h"
#include "runtime/settings.h"

namespace tilec::runtime {

/// How far a build goes.
enum class Stage : uint8_t { TileIr, Ptx, Cubin };

struct BuildRequest {
  const ir::Function& function;
  KernelOptions options;
  Destination target;
  Stage last_stage = Stage::Cubin;
  bool use_tensor_maps = true;
  cuda::Assembler assembler = cuda::Assembler::Driver;  ///< Unless the settings name one.
  bool is_guess = false;                                ///< See LaunchFacts.
};

/// Everything that is made from a function's tile IR. Parts past the request's last stage are empty.
struct Build {
  std::string name;
  std::string tile_text;
  gpu::Kernel kernel;  ///< Its remarks are in `remarks`, as text.
  std::string remarks;
  cuda::Assembly assembly;

  std::string folder;  ///< The cache entry, or empty if it could not be written.
  bool from_cache = false;
  double compile_ms = 0;  ///< From tile IR to PTX, when this process did it.
  double assemble_ms = 0;

  /// Whether ptxas would probably have made faster code, and there was none.
  bool has_second_best_cubin() const;
};

/// Where the result of a request is kept. The key is the tile IR with its source positions, the options, the target,
/// the build identity and the assemblers' versions; so whatever the front end read, from any file, is covered without
/// tracking it.
CacheEntry cache_entry_of(const BuildRequest& request, const Settings& settings);

/// Takes the build from the disk cache, or makes it and stores it there. Safe to call from many threads.
Build build(const BuildRequest& request, const Settings& settings);

/// The files of a build: its metadata as "json", and one for each stage.
Files to_files(const Build& build, const BuildRequest& request);
Build from_files(Files files);

}  // namespace tilec::runtime
