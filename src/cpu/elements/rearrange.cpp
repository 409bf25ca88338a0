#include "cpu/elements/rearrange.h"

#include <array>
#include <cstring>

#include "cpu/elements/isa.h"
#include "support/error.h"

namespace tilec::cpu {
namespace {

/// The axes of a copy, without those of extent 1 and with neighbours merged where the source allows.
class Axes {
 public:
  void add(int extent, int stride) {
    if (extent == 1) return;
    if (count_ > kPadding && axes_[count_ - 1].stride == extent * stride) {
      axes_[count_ - 1] = {axes_[count_ - 1].extent * extent, stride};
      return;
    }
    TILEC_ASSERT(count_ < axes_.size());
    axes_[count_++] = {extent, stride};
  }

  /// At least two.
  std::span<const CopyAxis> get() const {
    const size_t first = std::min(kPadding, count_ - 2);
    return std::span(axes_).subspan(first, count_ - first);
  }

 private:
  static constexpr size_t kPadding = 2;

  std::array<CopyAxis, 32> axes_{{{1, 0}, {1, 0}}};
  size_t count_ = kPadding;
};

template <class T>
struct Fill {
  static void run(T* result, T value, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) result[i] = value;
  }
};

template <class T>
struct CopyPlane {
  static void run(T* result, const T* source, CopyAxis rows, CopyAxis columns) {
    for (int row = 0; row < rows.extent; ++row, result += columns.extent, source += rows.stride) {
      if (columns.stride == 0 && columns.extent >= 8) {
        Fill<T>::run(result, *source, columns.extent);
      } else if (columns.stride == 1 && columns.extent >= 8) {
        std::memcpy(result, source, columns.extent * sizeof(T));
      } else {
#pragma GCC unroll 4
        for (ptrdiff_t column = 0; column < columns.extent; ++column) result[column] = source[column * columns.stride];
      }
    }
  }
};

/// Returns the end of what it wrote.
template <class T>
T* copy_axes(T* result, const T* source, std::span<const CopyAxis> axes, decltype(CopyPlane<T>::run)* copy_plane) {
  if (axes.size() == 2) {
    copy_plane(result, source, axes[0], axes[1]);
    return result + static_cast<ptrdiff_t>(axes[0].extent) * axes[1].extent;
  }
  for (ptrdiff_t index = 0; index < axes[0].extent; ++index) {
    result = copy_axes(result, source + index * axes[0].stride, axes.subspan(1), copy_plane);
  }
  return result;
}

void copy(void* result, const void* source, int bytes, const Axes& axes) {
  with_unsigned(bytes, [&]<class T>(T) {
    copy_axes(static_cast<T*>(result), static_cast<const T*>(source), axes.get(), best_build<CopyPlane<T>>());
  });
}

}  // namespace

AxisView::AxisView(const ir::Shape& shape, int axis) : extent(shape[axis]) {
  for (int before = 0; before < axis; ++before) outer *= shape[before];
  for (size_t after = axis + 1; after < shape.size(); ++after) inner *= shape[after];
}

void fill_elements(void* result, uint64_t bits, int bytes, size_t count) {
  with_unsigned(bytes,
                [&]<class T>(T) { best_build<Fill<T>>()(static_cast<T*>(result), static_cast<T>(bits), count); });
}

void copy_strided(void* result, const void* source, int bytes, std::span<const CopyAxis> axes) {
  Axes merged;
  for (const CopyAxis axis : axes) merged.add(axis.extent, axis.stride);
  copy(result, source, bytes, merged);
}

void broadcast_elements(void* result, const void* source, int bytes, const ir::Shape& from, const ir::Shape& to) {
  Axes axes;
  auto stride = static_cast<int>(ir::element_count(from));
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int extent = from.empty() ? 1 : from[axis];
    stride /= extent;
    axes.add(to[axis], extent == 1 ? 0 : stride);
  }
  copy(result, source, bytes, axes);
}

void transpose_elements(void* result, const void* source, int bytes, const ir::Shape& from,
                        std::span<const int> order) {
  Axes axes;
  for (const int axis : order) axes.add(from[axis], AxisView(from, axis).inner);
  copy(result, source, bytes, axes);
}

void join_elements(void* result, const void* first, const void* second, int bytes, int count) {
  with_unsigned(bytes, [&]<class T>(T) {
#pragma omp simd
    for (ptrdiff_t i = 0; i < count; ++i) {
      static_cast<T*>(result)[2 * i] = static_cast<const T*>(first)[i];
      static_cast<T*>(result)[2 * i + 1] = static_cast<const T*>(second)[i];
    }
  });
}

void split_elements(void* first, void* second, const void* source, int bytes, int count) {
  with_unsigned(bytes, [&]<class T>(T) {
#pragma omp simd
    for (ptrdiff_t i = 0; i < count; ++i) {
      static_cast<T*>(first)[i] = static_cast<const T*>(source)[2 * i];
      static_cast<T*>(second)[i] = static_cast<const T*>(source)[2 * i + 1];
    }
  });
}

void slice_elements(void* result, const void* source, int bytes, const AxisView& from, int first, int step,
                    int length) {
  const CopyAxis axes[] = {{from.outer, from.extent * from.inner}, {length, step * from.inner}, {from.inner, 1}};
  copy_strided(result, static_cast<const std::byte*>(source) + static_cast<size_t>(first) * from.inner * bytes, bytes,
               axes);
}

void insert_elements(void* result, const void* part, int bytes, const AxisView& whole, int first, int length) {
  const size_t row = static_cast<size_t>(whole.inner) * bytes;
  for (size_t outer = 0; outer < static_cast<size_t>(whole.outer); ++outer) {
    std::memcpy(static_cast<std::byte*>(result) + (outer * whole.extent + first) * row,
                static_cast<const std::byte*>(part) + outer * length * row, length * row);
  }
}

void gather_elements(void* result, const void* source, int bytes, const int32_t* indices, const AxisView& from,
                     int result_extent) {
  with_unsigned(bytes, [&]<class T>(T) {
    T* out = static_cast<T*>(result);
    for (ptrdiff_t outer = 0; outer < from.outer; ++outer) {
      const T* slab = static_cast<const T*>(source) + outer * from.extent * from.inner;
      for (int position = 0; position < result_extent; ++position) {
        for (int inner = 0; inner < from.inner; ++inner) {
          const int index = *indices++ % from.extent;
          *out++ = slab[(index < 0 ? index + from.extent : index) * from.inner + inner];
        }
      }
    }
  });
}

}  // namespace tilec::cpu
