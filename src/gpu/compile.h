#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gpu/optimisations.h"
#include "gpu/target.h"
#include "ir/function.h"

namespace tilec::gpu {

/// A libdevice function, with operand and result types from i32, i64, f32 and f64.
struct LibdeviceFunction {
  std::string symbol;
  std::vector<ir::Scalar> operands;
  ir::Scalar result = ir::Scalar::F32;
};

/// Returns the module-level PTX (no `.version`, `.target` or `.address_size`) that defines, for each function, a
/// `.func` named "tilec" + symbol with `.param` operands and result. Throws Error if libdevice is not at hand.
using LibdeviceProvider = std::function<std::string(const std::vector<LibdeviceFunction>&)>;

struct Options {
  Target target = target_of(90);
  int num_warps = 4;
  int num_stages = 3;
  int max_registers = 0;  ///< For each thread; 0 leaves it to the assembler.
  bool fuse_multiply_add = true;
  bool flush_subnormals = true;  ///< In approximate fp32 maths.
  /// Without CopyEngine, every view access uses ordinary loads and stores, and the kernel has no tensor maps.
  Optimisations optimisations;
  /// Spends registers and time to keep one tile at most in shared memory. `compile` turns it on if nothing else fits.
  bool is_thrifty = false;
  /// Leaves the rings to a warp of their own, if it can fill them. `compile` turns it on where that pays.
  bool wants_producer = false;
  bool is_alone = false;  ///< Each block has a multiprocessor to itself, so its rings may take all shared memory.
  LibdeviceProvider libdevice;
  /// Optional. Shown the function after each pass, with the name of that pass.
  std::function<void(std::string_view, const ir::Function&)> after_pass;

  bool has(Optimisation one) const { return optimisations.has(one); }
};

/// An integer that the launcher works out from the kernel's arguments, as a postfix program on 64-bit values.
struct LaunchValue {
  enum class Step : uint8_t { Constant, Parameter, Add, Sub, Mul, Div, Wrap32 };
  struct Instruction {
    Step step = Step::Constant;
    int64_t operand = 0;  ///< The constant, or the parameter's index.
    bool operator==(const Instruction&) const = default;
  };
  std::vector<Instruction> program;

  /// `arguments` has each parameter's value: integers sign-extended, pointers as addresses.
  int64_t evaluate(const int64_t* arguments) const;
  bool operator==(const LaunchValue&) const = default;
};

/// How to encode a tensor map (cuTensorMapEncodeTiled) at launch. Lists run from the innermost axis out.
/// Element strides are 1, and there is no interleave.
struct TensorMapRecipe {
  ir::Scalar element = ir::Scalar::F16;  ///< i8 and fp8 are encoded as UINT8, i16 as UINT16.
  bool is_unsigned = false;
  LaunchValue address;
  std::vector<LaunchValue> extents;
  std::vector<LaunchValue> byte_strides;  ///< Of every axis but the innermost.
  std::vector<int> box;
  int swizzle_bytes = 0;  ///< 0, 32, 64 or 128
  bool fill_nan = false;
  /// Not empty for an im2col map (cuTensorMapEncodeIm2col), whose `box` is just channels and pixels. Each has one entry
  /// for each spatial axis.
  std::vector<int> lower_corner, upper_corner, traversal_strides;

  bool operator==(const TensorMapRecipe&) const = default;
};

/// A decision that affects speed, for the profile.
struct Remark {
  SourceLocation where;
  std::string topic;  ///< "vector-width", "layout-conversion", "pipeline", "tma", "tensor-cores" and so on
  std::string message;
};

/// A compiled kernel. Its entry takes the function's parameters in order (i1 as one byte, the rest at their own
/// width), and then one 128-byte tensor map by value for each recipe. If a launch's arguments give a map that cannot be
/// encoded (an empty extent, say), the launcher must use the kernel compiled without the copy engine.
struct Kernel {
  std::string entry;
  std::string target;  ///< Such as "sm_90a".
  std::string ptx;
  std::string layout_text;  ///< The optimised tile IR with each tile's layout.
  std::string schedule_text;
  std::string thread_text;  ///< The thread IR.
  int threads = 0;          ///< The block size, which need not be 32 * num_warps.
  int shared_bytes = 0;     ///< Dynamic shared memory.
  /// It is launched on a row of blocks, one for each multiprocessor. Before its maps it takes four more i32 parameters:
  /// the grid, and how many of its programs to run. A grid of 2^31 programs needs the kernel without the copy engine.
  bool is_persistent = false;
  bool is_reordered = false;   ///< See reorder_programs.
  bool awaits_launch = false;  ///< See cuda::Function.
  std::vector<TensorMapRecipe> tensor_maps;
  std::vector<Remark> remarks;
};

/// A quick test that `compile` will not throw OutOfResources. It may say no for a kernel that fits.
bool surely_fits(const ir::Function& function, int num_warps, int num_stages, const Target& target);

/// Optimises a copy of `source`, as the front end left it, and compiles it to PTX. Safe to call from many threads.
Kernel compile(const ir::Function& source, const Options& options);

}  // namespace tilec::gpu
