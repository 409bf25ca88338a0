#include <gtest/gtest.h>

#include <string>
#include <type_traits>

#include "cuda/driver.h"
#include "cuda/tensor_map.h"

#if __has_include(<cuda.h>)
#include <cuda.h>

namespace tilec::cuda {
namespace {

/// How the calling convention sees a type: its size, and for a pointer to a number, the number's too.
template <class T>
std::string shape_of() {
  using Pointee = std::remove_pointer_t<T>;
  if constexpr (!std::is_pointer_v<T>) {
    return std::to_string(sizeof(T)) + (std::is_floating_point_v<T> ? "f " : " ");
  } else if constexpr (std::is_scalar_v<Pointee>) {
    return "*" + shape_of<Pointee>();
  } else {
    return "* ";
  }
}

template <class Result, class... Parameters>
std::string shape_of(Result (*)(Parameters...)) {
  return (shape_of<Result>() + ... + shape_of<Parameters>());
}

TEST(Driver, FunctionsAreDeclaredAsInCudaH) {
#define TILEC_SPELL(name) #name
#define TILEC_COMPARE(name, suffix, ...)                                                                      \
  EXPECT_EQ(shape_of(static_cast<Status (*)(__VA_ARGS__)>(nullptr)), shape_of(decltype(&::name){})) << #name; \
  /* CUDA 13 renamed this one, and the driver still exports the old name. */                                  \
  if (std::string(#name) != "cuEventElapsedTime") {                                                           \
    EXPECT_STREQ(#name suffix, TILEC_SPELL(name));                                                            \
  }
  TILEC_DRIVER_FUNCTIONS(TILEC_COMPARE)
}

TEST(Driver, NumbersAreThoseOfCudaH) {
  EXPECT_EQ(kInvalidImage, CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(kNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(kJitCompilerNotFound, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
  EXPECT_EQ(kUnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_EQ(static_cast<int>(MapElement::I32), CU_TENSOR_MAP_DATA_TYPE_INT32);
  EXPECT_EQ(static_cast<int>(MapElement::F16), CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
  EXPECT_EQ(static_cast<int>(MapElement::BF16), CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
  EXPECT_EQ(sizeof(TensorMap), sizeof(CUtensorMap));
  EXPECT_GE(alignof(TensorMap), alignof(CUtensorMap));
}

}  // namespace
}  // namespace tilec::cuda

#endif
