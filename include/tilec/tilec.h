#pragma once

// Compiles and launches Triton kernels from C++, with no Python:
//
//     const tilec::Kernel add = tilec::Module::from_file("kernels.py").kernel("add").with("BLOCK", 1024);
//     add.launch(tilec::on_stream(stream), {tilec::cdiv(n, 1024)}, x, y, out, n);
//
// Objects are cheap to copy, and safe to use from many threads at once.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tilec/c_api.h"

// CUDA's narrow floats, so that pointers to them have a dtype without this header needing CUDA's.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace tilec {
// The library's own names are not exported, and this keeps these apart from them in a program that links both.
inline namespace v1 {

/// Every failure. `what()` is the whole report, with the line of the kernel's source where there is one.
class Failure : public std::runtime_error {
 public:
  Failure(tilec_status status, const char* report) : std::runtime_error(report), status_(status) {}

  tilec_status status() const { return status_; }

 private:
  tilec_status status_;
};

namespace detail {

inline void check(tilec_status status) {
  if (status != TILEC_OK) throw Failure(status, tilec_last_error());
}

}  // namespace detail

constexpr int64_t cdiv(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

/// The dtype of the elements behind a `T*`. Specialise it for a type of your own, such as `at::Half`.
template <class T>
inline constexpr tilec_dtype dtype_of = [] {
  static_assert(std::is_integral_v<T>, "this type has no dtype: specialise tilec::dtype_of, or use tilec::Memory");
  constexpr int kStep = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  return static_cast<tilec_dtype>((std::is_signed_v<T> ? TILEC_INT8 : TILEC_UINT8) + kStep);
}();
template <>
inline constexpr tilec_dtype dtype_of<bool> = TILEC_BOOL;
template <>
inline constexpr tilec_dtype dtype_of<float> = TILEC_FLOAT32;
template <>
inline constexpr tilec_dtype dtype_of<double> = TILEC_FLOAT64;
template <>
inline constexpr tilec_dtype dtype_of<__half> = TILEC_FLOAT16;
template <>
inline constexpr tilec_dtype dtype_of<__nv_bfloat16> = TILEC_BFLOAT16;
template <>
inline constexpr tilec_dtype dtype_of<__nv_fp8_e4m3> = TILEC_FLOAT8_E4M3;
template <>
inline constexpr tilec_dtype dtype_of<__nv_fp8_e5m2> = TILEC_FLOAT8_E5M2;

/// What a pointer argument points to. A kernel on the CPU touches nothing else, so there it must have a size.
struct Memory : tilec_memory {
  Memory(const void* start, tilec_dtype element, size_t size_in_bytes = TILEC_UNKNOWN_SIZE)
      : tilec_memory{const_cast<void*>(start), size_in_bytes, element} {}

  template <class T>
  Memory(T* start) : Memory(start, dtype_of<std::remove_cv_t<T>>) {}

  /// A span, a vector or an array. A span may cover GPU memory.
  template <std::ranges::contiguous_range Range>
  Memory(Range&& range)
      : Memory(std::ranges::data(range), dtype_of<std::ranges::range_value_t<Range>>,
               std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>)) {}
};

/// As Python's TensorDescriptor. The lists run from the outermost axis in, and strides count elements.
struct Descriptor : tilec_descriptor {
  template <size_t Rank>
  requires(Rank <= 5) Descriptor(Memory memory, const int64_t (&extents)[Rank], const int64_t (&steps)[Rank],
                                 const int64_t (&block)[Rank], bool pad_with_nan = false)
      : tilec_descriptor{memory, Rank, pad_with_nan, {}, {}, {}} {
    for (size_t axis = 0; axis < Rank; ++axis) {
      shape[axis] = extents[axis];
      strides[axis] = steps[axis];
      block_shape[axis] = block[axis];
    }
  }
};

/// One argument of a launch. It refers to what it was made from, so make it in the call.
class Argument : public tilec_argument {
 public:
  Argument(std::nullptr_t) : tilec_argument{} {}
  template <std::same_as<bool> T>
  Argument(T truth) : Argument(TILEC_TRUTH) {
    as.integer = truth;
  }
  template <std::signed_integral T>
  Argument(T number) : Argument(TILEC_INTEGER) {
    as.integer = number;
  }
  template <std::unsigned_integral T>
  requires(!std::same_as<T, bool>) Argument(T number) : Argument(TILEC_UNSIGNED) { as.unsigned_integer = number; }
  template <std::floating_point T>
  Argument(T number) : Argument(TILEC_REAL) {
    as.real = number;
  }
  Argument(const char* text) : Argument(TILEC_STRING) { as.string = text; }
  Argument(const std::string& text) : Argument(text.c_str()) {}
  Argument(tilec_dtype type) : Argument(TILEC_TYPE) { as.dtype = type; }
  Argument(const Descriptor& descriptor) : Argument(TILEC_DESCRIPTOR) { as.descriptor = &descriptor; }

  /// A pointer, a span, a vector, an array or a Memory.
  template <class T>
  requires((std::is_pointer_v<std::remove_cvref_t<T>> || std::ranges::contiguous_range<T> ||
            std::same_as<std::remove_cvref_t<T>, Memory>)&&!std::convertible_to<T, std::string> &&
           !requires(T members) { members.data()->kind; }) Argument(T&& memory)
      : Argument(TILEC_MEMORY) {
    if constexpr (std::is_array_v<std::remove_cvref_t<T>>) {
      as.memory = Memory(std::span(memory));
    } else {
      as.memory = Memory(memory);
    }
  }

  /// A DLTensor.
  template <class Tensor>
  requires requires(const Tensor& tensor) { tensor.byte_offset, tensor.ndim, tensor.dtype.lanes; }
  Argument(const Tensor& tensor) : Argument(TILEC_DLPACK) { as.dlpack = &tensor; }

  /// What `tilec::tuple` gives.
  template <size_t Count>
  Argument(const std::array<tilec_argument, Count>& members) : Argument(TILEC_TUPLE) {
    as.tuple = {members.data(), Count};
  }

 private:
  explicit Argument(tilec_kind which) : tilec_argument{nullptr, which, {}} {}
};

/// A keyword argument: a parameter, or an option such as "num_warps".
inline Argument named(const char* name, Argument value) {
  value.name = name;
  return value;
}

template <class... Members>
std::array<tilec_argument, sizeof...(Members)> tuple(Members&&... members) {
  return {Argument(std::forward<Members>(members))...};
}

/// Where a launch runs. By default that is as for Python: TILEC_DEVICE, or else a GPU if there is one.
struct Place {
  tilec_device device = TILEC_DEFAULT_DEVICE;
  void* stream = nullptr;
  int capability = 0;  ///< Such as 80. Zero is the GPU's own, or 90 without one.
};

/// On the calling thread's current GPU. It takes a `cudaStream_t` or a `CUstream`.
inline Place on_stream(void* stream = nullptr) { return {TILEC_CUDA, stream}; }
inline Place on_cpu() { return {TILEC_CPU}; }
inline Place on_simulator(int capability = 90) { return {TILEC_SIMULATOR, nullptr, capability}; }

/// The device that a default Place stands for.
inline tilec_device default_device() {
  tilec_device device = TILEC_DEFAULT_DEVICE;
  detail::check(tilec_default_device(&device));
  return device;
}

struct Grid {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;
};

/// What a grid function gets: the launch's integer arguments by name, tuned ones included.
class Meta {
 public:
  explicit Meta(const tilec_meta* meta) : meta_(meta) {}

  int64_t operator[](const char* name) const {
    int64_t value = 0;
    detail::check(tilec_meta_integer(meta_, name, &value));
    return value;
  }

 private:
  const tilec_meta* meta_;
};

/// A jit function. Copies share its compiled code and its tuning.
class Kernel {
 public:
  /// A copy that passes this keyword argument at every launch. The value is a number, a string, a dtype or `nullptr`.
  [[nodiscard]] Kernel with(std::string name, Argument value) const {
    if (value.kind > TILEC_TYPE) throw Failure(TILEC_LAUNCH_ERROR, ("`" + name + "` must be passed at launch").c_str());
    Kernel copy = *this;
    std::erase_if(copy.bound_, [&](const tilec_argument& earlier) { return name == earlier.name; });
    const auto keep = [&](std::string text) {
      return copy.strings_.emplace_back(std::make_shared<const std::string>(std::move(text)))->c_str();
    };
    if (value.kind == TILEC_STRING) value.as.string = keep(value.as.string);
    copy.bound_.push_back(named(keep(std::move(name)), value));
    return copy;
  }

  /// Specialises, compiles and tunes as needed, then launches. On a GPU it returns once the launch is queued.
  template <class... Arguments>
  void launch(const Place& place, Grid grid, Arguments&&... arguments) const {
    const tilec_launch_config config{place.device, place.capability, place.stream, {grid.x, grid.y, grid.z}, {}, {}};
    detail::check(call(config, tuple(std::forward<Arguments>(arguments)...)));
  }

  /// With a grid that depends on tuned values: `grid` takes a Meta and gives a Grid.
  template <std::invocable<Meta> GridFunction, class... Arguments>
  void launch(const Place& place, const GridFunction& grid, Arguments&&... arguments) const {
    struct Context {
      const GridFunction& grid;
      std::exception_ptr error;
    } context{grid, nullptr};
    const auto evaluate = [](void* opaque, const tilec_meta* meta, int64_t* sides) {
      Context& self = *static_cast<Context*>(opaque);
      try {
        const Grid result{self.grid(Meta(meta))};
        sides[0] = result.x, sides[1] = result.y, sides[2] = result.z;
        return TILEC_OK;
      } catch (...) {
        self.error = std::current_exception();
        return TILEC_LAUNCH_ERROR;
      }
    };
    const tilec_launch_config config{place.device, place.capability, place.stream, {}, evaluate, &context};
    const tilec_status status = call(config, tuple(std::forward<Arguments>(arguments)...));
    if (context.error) std::rethrow_exception(context.error);
    detail::check(status);
  }

 private:
  friend class Module;
  explicit Kernel(tilec_kernel* kernel) : kernel_(kernel, tilec_kernel_free) {}

  template <size_t Count>
  tilec_status call(const tilec_launch_config& config, const std::array<tilec_argument, Count>& given) const {
    constexpr size_t kUsualBound = 16;
    tilec_argument usual[Count + kUsualBound];
    std::vector<tilec_argument> many(bound_.size() > kUsualBound ? Count + bound_.size() : 0);
    tilec_argument* all = many.empty() ? usual : many.data();
    std::copy(bound_.begin(), bound_.end(), std::copy(given.begin(), given.end(), all));
    return tilec_launch(kernel_.get(), &config, all, Count + bound_.size());
  }

  std::shared_ptr<tilec_kernel> kernel_;
  std::vector<tilec_argument> bound_;
  std::vector<std::shared_ptr<const std::string>> strings_;
};

/// A Python file of kernels. Only what a kernel needs is evaluated, so it may hold PyTorch code too.
class Module {
 public:
  /// Imports are looked for beside the file, at the root of its package, and in the folders of TILEC_PATH.
  static Module from_file(const std::string& path) { return {tilec_module_from_file, path}; }
  static Module from_string(const std::string& source) { return {tilec_module_from_string, source}; }

  /// Gives a global a value, for a name that only Python could compute. Call it before `kernel`.
  Module& define(const char* name, Argument value) {
    const Argument definition = named(name, value);
    detail::check(tilec_module_define(module_.get(), &definition));
    return *this;
  }

  std::vector<std::string> kernel_names() const {
    std::vector<std::string> names;
    while (const char* name = tilec_module_kernel_name(module_.get(), names.size())) names.emplace_back(name);
    return names;
  }

  /// Keep the result, since it holds the compiled code. It may outlive the module.
  Kernel kernel(const std::string& name) const {
    tilec_kernel* kernel = nullptr;
    detail::check(tilec_kernel_from_module(module_.get(), name.c_str(), &kernel));
    return Kernel(kernel);
  }

 private:
  Module(tilec_status (*load)(const char*, tilec_module**), const std::string& text) {
    tilec_module* loaded = nullptr;
    detail::check(load(text.c_str(), &loaded));
    module_.reset(loaded, tilec_module_free);
  }

  std::shared_ptr<tilec_module> module_;
};

}  // namespace v1
}  // namespace tilec
