#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/type.h"

namespace tilec::check {

/// How far apart two arrays of numbers are.
struct Difference {
  double largest = 0;  ///< Infinite where one has a NaN or an infinity that the other lacks.
  size_t index = 0;    ///< Of the first element that is so far off, which holds the next two.
  double first = 0;
  double second = 0;
  double magnitude = 0;  ///< The largest finite one in either.
  double of_totals = 0;  ///< Between their sums, as a part of the sum of their magnitudes.
};

Difference difference_between(std::span<const std::byte> first, std::span<const std::byte> second, ir::Scalar type);

}  // namespace tilec::check
