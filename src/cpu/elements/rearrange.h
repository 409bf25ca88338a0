#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/type.h"

// Moving dense row-major elements of 1, 2, 4 or 8 `bytes`. Source and result never overlap.

namespace tilec::cpu {

/// A shape seen from one axis: the product of the extents before it, its own, and the product of those after it.
struct AxisView {
  AxisView(const ir::Shape& shape, int axis);

  int outer = 1;
  int extent = 1;
  int inner = 1;
};

/// One axis of a copy's result, and the distance in elements between its neighbours in the source.
struct CopyAxis {
  int extent;
  int stride;
};

void fill_elements(void* result, uint64_t bits, int bytes, size_t count);

/// Writes a dense tile with the given axes, outermost first.
void copy_strided(void* result, const void* source, int bytes, std::span<const CopyAxis> axes);

// These follow the operations of the same names in ops.def.

void broadcast_elements(void* result, const void* source, int bytes, const ir::Shape& from, const ir::Shape& to);
void transpose_elements(void* result, const void* source, int bytes, const ir::Shape& from, std::span<const int> order);
/// `count` is the size of each half.
void join_elements(void* result, const void* first, const void* second, int bytes, int count);
void split_elements(void* first, void* second, const void* source, int bytes, int count);
void slice_elements(void* result, const void* source, int bytes, const AxisView& from, int first, int step, int length);
/// Writes one operand of a Concat, whose elements start at `first` along the axis.
void insert_elements(void* result, const void* part, int bytes, const AxisView& whole, int first, int length);
void gather_elements(void* result, const void* source, int bytes, const int32_t* indices, const AxisView& from,
                     int result_extent);

}  // namespace tilec::cpu
