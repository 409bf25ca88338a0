#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>
#include <optional>

#include "cpu/elements/float_math.h"
#include "cpu/elements/libdevice.h"

namespace tilec::cpu {
namespace {

using Words = const LibdeviceOperands&;
using Function = uint64_t (*)(Words);

std::optional<int> rounding_mode(std::string_view name) {
  if (name.ends_with("_rn")) return FE_TONEAREST;
  if (name.ends_with("_rz")) return FE_TOWARDZERO;
  if (name.ends_with("_rd")) return FE_DOWNWARD;
  if (name.ends_with("_ru")) return FE_UPWARD;
  return std::nullopt;
}

template <class T>
T read(int64_t word) {
  return std::bit_cast<T>(static_cast<BitsOf<T>>(word));
}

template <class T>
uint64_t write(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

template <class F>
Function arithmetic(std::string_view name) {
  if (name == "add") return [](Words a) { return write(read<F>(a[0]) + read<F>(a[1])); };
  if (name == "sub") return [](Words a) { return write(read<F>(a[0]) - read<F>(a[1])); };
  if (name == "mul") return [](Words a) { return write(read<F>(a[0]) * read<F>(a[1])); };
  if (name == "div") return [](Words a) { return write(read<F>(a[0]) / read<F>(a[1])); };
  if (name == "rcp") return [](Words a) { return write(1 / read<F>(a[0])); };
  if (name == "sqrt") return [](Words a) { return write(std::sqrt(read<F>(a[0]))); };
  if (name == "fma") return [](Words a) { return write(std::fma(read<F>(a[0]), read<F>(a[1]), read<F>(a[2]))); };
  return nullptr;
}

template <class From, class To>
uint64_t convert(Words a) {
  if constexpr (std::is_floating_point_v<To>) {
    // A long double holds any source exactly, so the result is rounded once.
    return write(static_cast<To>(static_cast<long double>(read<From>(a[0]))));
  } else {
    const long double whole = std::nearbyint(static_cast<long double>(read<From>(a[0])));
    if (std::isnan(whole)) return sizeof(From) == 4 && sizeof(To) == 4 ? 0 : uint64_t{1} << (8 * sizeof(To) - 1);
    using Limits = std::numeric_limits<To>;
    return write(static_cast<To>(std::clamp<long double>(whole, Limits::min(), Limits::max())));
  }
}

template <class Visit>
Function with_type_named(std::string_view name, const Visit& visit) {
  if (name == "float") return visit(float{});
  if (name == "double") return visit(double{});
  if (name == "int") return visit(int32_t{});
  if (name == "uint") return visit(uint32_t{});
  if (name == "ll") return visit(int64_t{});
  if (name == "ull") return visit(uint64_t{});
  return nullptr;
}

/// The function that `stem` names, which rounds as the thread's floating-point environment says.
Function unrounded_function(std::string_view stem) {
  if (const size_t two = stem.find('2'); two != std::string_view::npos) {
    return with_type_named(stem.substr(0, two), [&]<class From>(From) {
      return with_type_named(stem.substr(two + 1), []<class To>(To) -> Function { return convert<From, To>; });
    });
  }
  if (stem == "fmaf") return arithmetic<float>("fma");
  if (stem == "fma") return arithmetic<double>("fma");
  if (stem.starts_with('f')) return arithmetic<float>(stem.substr(1));
  return stem.starts_with('d') ? arithmetic<double>(stem.substr(1)) : nullptr;
}

}  // namespace

LibdeviceFunction find_rounding_libdevice(const LibdeviceSignature& signature) {
  const std::optional<int> mode = rounding_mode(signature.name);
  const Function function = mode ? unrounded_function(signature.name.substr(0, signature.name.size() - 3)) : nullptr;
  if (function == nullptr) return {};
  if (mode == FE_TONEAREST) return function;
  return [function, mode = *mode](Words words) {
    const int previous = std::fegetround();
    std::fesetround(mode);
    const uint64_t result = function(words);
    std::fesetround(previous);
    return result;
  };
}

}  // namespace tilec::cpu
