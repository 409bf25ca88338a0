#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frontend/host.h"
#include "frontend/type.h"
#include "frontend/value.h"
#include "ir/function.h"

namespace tilec::frontend {

/// What a launch passes for one parameter of a kernel, after specialisation.
///
/// The lowered function's parameters are the run-time leaves of the arguments, depth first:
///
///   Constant    none
///   Scalar      one, a number or a pointer
///   Tuple       those of each member
///   Descriptor  the base pointer, r i64 extents, and the r - 1 outer i64 strides in elements (the last is 1)
struct Argument {
  enum class Form : uint8_t { Constant, Scalar, Tuple, Descriptor };

  Form form = Form::Constant;
  /// A Constant's value. For a Tuple, None or the Class whose fields and jit methods it has.
  Value value;
  /// A Scalar's type, or for a Descriptor the type of the tile that it loads.
  Type type;
  int divisibility = 1;  ///< Of a Scalar, as in ir::Parameter.
  bool non_negative = false;
  std::vector<Argument> members;
  std::vector<std::string> fields;  ///< The members' names, for a named tuple.
  ir::Padding padding = ir::Padding::Zero;
  bool rounds_to_tf32 = false;

  static Argument constant(Value value) { return {.form = Form::Constant, .value = std::move(value)}; }
  static Argument scalar(Type type, int divisibility = 1, bool non_negative = false) {
    return {.form = Form::Scalar, .type = std::move(type), .divisibility = divisibility, .non_negative = non_negative};
  }
  static Argument tuple(std::vector<Argument> members, std::vector<std::string> fields = {}) {
    return {.form = Form::Tuple, .members = std::move(members), .fields = std::move(fields)};
  }
  /// The launcher checks that the base and the outer strides are multiples of 16 bytes.
  static Argument descriptor(DType element, ir::Shape block_shape, ir::Padding padding = ir::Padding::Zero) {
    return {.form = Form::Descriptor, .type = Type::of(element, std::move(block_shape)), .padding = padding};
  }
};

struct Options {
  std::string name;     ///< Of the lowered function; empty takes the `def`'s.
  int capability = 90;  ///< What `tl.target_info` answers.
  bool has_fp8 = true;
  int num_warps = 4;    ///< Only for `tl.extra.cuda.num_warps()` and inline assembly.
  int num_threads = 0;  ///< Not 0 for a thread-level kernel (`tilec.simt`).
  /// Keeps `assert` and `tl.device_assert`, which are otherwise dropped.
  bool debug = false;
  /// With `debug`, also asserts that `+`, `-` and `*` do not overflow integers narrower than 64 bits.
  bool sanitize_overflow = true;
  /// Marks each statement that is reached, and each `if` or loop whose body is skipped, with an Assume of true whose
  /// text is "reached" or "skipped".
  bool coverage = false;
  /// It will run under the sanitizer, so what only the front end can see is marked too: see ir::kDroppedValue.
  bool is_checked = false;
  /// It will run on the CPU executor for a host that takes cpu::Launch::inspect, so `print` and `breakpoint` use that.
  bool can_inspect = false;
  /// For an fp32 `tl.dot` that names no `input_precision` (TRITON_F32_DEFAULT). Unset means tf32.
  std::optional<ir::Precision> default_dot_precision;
};

/// What `triton.__version__` reports. Libraries choose their calling conventions by it.
inline constexpr std::string_view kTritonVersion = "3.9.0";

inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxOperations = 1'000'000;

/// Compiles `kernel`, a JitFunction, to verified tile IR with every call inlined. There is one argument for each
/// parameter, in order, defaults included; `*args` takes a Tuple.
///
/// Throws CompileError, or its subclass StaticAssertError. Safe to call from many threads if `host` is.
ir::Function lower(Host& host, const Value& kernel, std::span<const Argument> arguments, const Options& options = {});

}  // namespace tilec::frontend
