// The C header and source that go with a bundle.

#include <fmt/core.h>

#include "tilecc/bundle.h"

namespace tilec::aot {
namespace {

using frontend::Argument;
using frontend::DType;

/// The names X for which the C library or POSIX has a type X_t.
constexpr std::string_view kStandardTypes =
    " blkcnt blksize caddr char8 char16 char32 clock clockid daddr dev div double errno error fenv fexcept float fpos"
    " fsblkcnt fsfilcnt fsid gid glob id imaxdiv ino int8 int16 int32 int64 intmax intptr key ldiv lldiv locale loff"
    " max_align mbstate mode nfds nlink nullptr off off64 pid pthread ptrdiff quad regex register rlim sem sig"
    " sig_atomic siginfo sigset size socklen ssize stack suseconds time timer uid uint8 uint16 uint32 uint64 uintmax"
    " uintptr useconds wchar wctrans wctype wint ";

/// The type of a loaded kernel.
std::string type_name(const std::string& kernel) {
  const bool is_taken = kStandardTypes.find(' ' + kernel + ' ') != std::string_view::npos;
  return kernel + (is_taken ? "_kernel_t" : "_t");
}

/// C has no narrow floats, so they are passed as their bits and pointed to as void.
std::string c_type(const frontend::Type& type) {
  std::string number = fmt::format("{}int{}_t", is_signed(type.dtype) ? "" : "u", std::max(8, bit_width(type.dtype)));
  if (is_float(type.dtype) && type.is_pointer()) number = "void";
  if (type.dtype == DType::Int1) number = "bool";
  if (type.dtype == DType::Fp32) number = "float";
  if (type.dtype == DType::Fp64) number = "double";
  return (type.is_const ? "const " : "") + number + std::string(type.indirections, '*');
}

/// The launch function, built a parameter at a time.
class Launcher {
 public:
  explicit Launcher(const Interface& interface) : name_(interface.name) {
    for (size_t i = 0; i < interface.arguments.size(); ++i) {
      const Argument& argument = interface.arguments[i];
      const std::string& name = interface.parameter_names[i];
      prefix_ = fmt::format("p{}_", i);
      if (argument.form == Argument::Form::Scalar) add_scalar(name, argument.type, argument.divisibility);
      if (argument.form == Argument::Form::Descriptor) add_descriptor(name, argument.type);
    }
  }

  std::string text() const {
    return fmt::format(R"(static inline const char* {0}_launch(
    const {4}* kernel, void* stream, unsigned grid_x, unsigned grid_y, unsigned grid_z{1}) {{
  const unsigned grid[3] = {{grid_x, grid_y, grid_z}};
  int64_t arguments[{2} + 1] = {{0}};
  void* parameters[{2} + TILEC_BUNDLE_MAX_MAPS];
{3}  return tilec_bundle_launch(&kernel->bundle, "{0}", stream, grid, arguments, {2}, parameters);
}}
)",
                       name_, declarations_, count_, body_, type_name(name_));
  }

 private:
  void require_multiple(const std::string& value, const std::string& name, int divisor, const std::string& rule) {
    if (divisor <= 1) return;
    body_ += fmt::format("  if ({} % {} != 0) return \"{}: `{}` must be {}\";\n", value, divisor, name_, name, rule);
  }

  void add_scalar(const std::string& label, const frontend::Type& type, int divisibility) {
    const std::string name = prefix_ + label;
    declarations_ += fmt::format(",\n    {} {}", c_type(type), name);
    if (type.is_pointer()) {
      require_multiple("(uintptr_t)" + name, label, divisibility, fmt::format("{}-byte aligned", divisibility));
      pass("(intptr_t)" + name);
    } else if (type.is_float()) {
      body_ += fmt::format("  memcpy(&arguments[{0}], &{1}, sizeof {1});\n", count_++, name);
    } else {
      require_multiple(name, label, divisibility, fmt::format("a multiple of {}", divisibility));
      pass(fmt::format("(int{}_t){}", std::max(8, type.bits()), name));
    }
  }

  void add_descriptor(const std::string& label, const frontend::Type& block) {
    const std::string name = prefix_ + label;
    const int rank = block.rank();
    const int element_bytes = (block.bits() + 7) / 8;
    add_scalar(label, frontend::Type::pointer_to(block.dtype), 16);
    declarations_ += fmt::format(", const int64_t {0}_shape[{1}], const int64_t {0}_strides[{1}]", name, rank);
    for (int axis = 0; axis < rank; ++axis) pass(fmt::format("{}_shape[{}]", name, axis));
    for (int axis = 0; axis + 1 < rank; ++axis) {
      const std::string stride = fmt::format("{}_strides[{}]", name, axis);
      require_multiple(stride, stride.substr(prefix_.size()), 16 / element_bytes, "a multiple of 16 bytes");
      pass(stride);
    }
    body_ += fmt::format("  if ({0}_strides[{1}] != 1) return \"{2}: `{3}_strides[{1}]` must be 1\";\n", name, rank - 1,
                         name_, label);
  }

  void pass(const std::string& value) { body_ += fmt::format("  arguments[{}] = {};\n", count_++, value); }

  std::string name_;
  std::string prefix_;  ///< Keeps a parameter's name apart from keywords, macros and the other parameters.
  std::string declarations_;
  std::string body_;
  size_t count_ = 0;
};

}  // namespace

std::string c_header(const Interface& interface) {
  return fmt::format(R"(/* Written by tilecc. Each function gives NULL on success, and otherwise a message. */
#ifndef TILEC_KERNEL_{0}_H
#define TILEC_KERNEL_{0}_H

#include <stdbool.h>

#include "tilec_bundle.h"

typedef struct {4} {{
  tilec_bundle bundle;
}} {4};

/* The bytes of {0}.bundle, which {0}.c defines. */
#ifdef __cplusplus
extern "C" {{
#endif
extern const unsigned char {0}_bundle[];
extern const size_t {0}_bundle_size;
#ifdef __cplusplus
}}
#endif

/* These load into the calling thread's current context, where the kernel must then be launched. */
static inline const char* {0}_load(
    {4}* kernel, const void* bundle, size_t size) {{
  return tilec_bundle_load(&kernel->bundle, "{0}", {1:#018x}u, bundle, size);
}}

static inline const char* {0}_load_file({4}* kernel, const char* path) {{
  return tilec_bundle_load_file(&kernel->bundle, {1:#018x}u, path);
}}

static inline void {0}_unload({4}* kernel) {{ tilec_bundle_unload(&kernel->bundle); }}

// Queues a launch on a CUstream or cudaStream_t. It checks what the signature assumes: {2}
{3}
#endif
)",
                     interface.name, interface.id(), interface.signature_text, Launcher(interface).text(),
                     type_name(interface.name));
}

std::string c_source(const Interface& interface, const std::string& bundle) {
  std::string text = fmt::format(
      "/* Written by tilecc. */\n#include \"{0}.h\"\n\nconst unsigned char {0}_bundle[] = {{", interface.name);
  for (size_t i = 0; i < bundle.size(); ++i) {
    text += (i % 28 == 0 ? "\n" : "") + std::to_string(static_cast<unsigned char>(bundle[i])) + ',';
  }
  return text + fmt::format("\n}};\nconst size_t {0}_bundle_size = sizeof {0}_bundle;\n", interface.name);
}

}  // namespace tilec::aot
