#include "cpu/tile.h"

#include <algorithm>
#include <cstring>

#include "cpu/elements/isa.h"
#include "cpu/elements/rearrange.h"
#include "support/bits.h"
#include "support/error.h"

namespace tilec::cpu {
namespace {

/// Writes the innermost row, then grows it an axis at a time by adding that axis's stride to what is there.
template <class T>
struct WriteAffine {
  static void run(T* out, const Affine* affine, const TileType* type) {
    int axis = type->rank - 1;
    while (axis > 0 && type->extents[axis] == 1) --axis;
    int written = type->extents[axis];
    const auto base = static_cast<T>(affine->base);
    const auto step = static_cast<T>(affine->strides[axis]);
#pragma omp simd
    for (int i = 0; i < written; ++i) out[i] = static_cast<T>(base + static_cast<T>(i) * uint64_t{step});
    for (--axis; axis >= 0; written *= type->extents[axis--]) {
      for (int index = 1; index < type->extents[axis]; ++index) {
        const auto offset = static_cast<T>(affine->strides[axis] * index);
        T* row = out + static_cast<ptrdiff_t>(index) * written;
#pragma omp simd
        for (int i = 0; i < written; ++i) row[i] = static_cast<T>(out[i] + offset);
      }
    }
  }
};

void write_box(uint8_t* out, const Box& box, const TileType& type, int axis, size_t count) {
  const size_t slice = count / type.extents[axis];
  uint8_t* first = out + box.begin[axis] * slice;
  if (slice == 1) {
    std::fill(first, out + box.end[axis], 1);
    return;
  }
  write_box(first, box, type, axis + 1, slice);
  for (int index = box.begin[axis] + 1; index < box.end[axis]; ++index) std::memcpy(out + index * slice, first, slice);
}

PerAxis<int> coordinates(const TileType& type, int lane) {
  PerAxis<int> index{};
  for (int axis = type.rank - 1; axis >= 0; --axis) {
    index[axis] = lane % type.extents[axis];
    lane /= type.extents[axis];
  }
  return index;
}

}  // namespace

TileType::TileType(const ir::Type& type)
    : full(&type), count(static_cast<int>(type.size())), bytes(type.bytes()), rank(type.rank()), extents{} {
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) extents[axis] = axis < rank ? type.shape[axis] : 1;
}

int64_t Affine::lowest(const TileType& type) const {
  int64_t value = base;
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) {
    value += std::min<int64_t>(strides[axis], 0) * (type.extents[axis] - 1);
  }
  return value;
}

int64_t Affine::highest(const TileType& type) const {
  int64_t value = base;
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) {
    value += std::max<int64_t>(strides[axis], 0) * (type.extents[axis] - 1);
  }
  return value;
}

Box whole_box(const TileType& type) { return {{}, type.extents}; }

void Tile::set_affine(const Affine& value) {
  int64_t any_stride = 0;
  for (const int64_t stride : value.strides) any_stride |= stride;
  form = any_stride != 0 ? Form::Affine : Form::Uniform;
  affine = value;
}

void Tile::set_box(const Box& value, const TileType& type) {
  bool full = true;
  for (int axis = 0; axis < kMaxSymbolicRank; ++axis) {
    if (value.begin[axis] >= value.end[axis]) return set_uniform(0, 1);
    full = full && value.end[axis] - value.begin[axis] == type.extents[axis];
  }
  if (full) return set_uniform(1, 1);
  form = Form::Box;
  box = value;
}

void Tile::set_dense(Buffer elements, const TileType& type) {
  if (type.count == 1) return set_uniform(*elements.data<uint64_t>(), type.bytes);
  form = Form::Dense;
  data = std::move(elements);
}

int64_t Tile::element(const TileType& type, int lane) const {
  if (form == Form::Uniform) return affine.base;
  if (form == Form::Dense) {
    uint64_t bits = 0;
    std::memcpy(&bits, data.data() + static_cast<size_t>(lane) * type.bytes, type.bytes);
    return sign_extend(bits, 8 * type.bytes);
  }
  const PerAxis<int> index = coordinates(type, lane);
  int64_t value = form == Form::Affine ? affine.base : 1;
  for (int axis = 0; axis < type.rank; ++axis) {
    if (form == Form::Affine) {
      value += affine.strides[axis] * index[axis];
    } else if (index[axis] < box.begin[axis] || index[axis] >= box.end[axis]) {
      value = 0;
    }
  }
  return value;
}

Buffer Tile::dense(const TileType& type, BufferPool& pool) const {
  if (form == Form::Dense) return data;
  Buffer elements = pool.allocate(static_cast<size_t>(type.count) * type.bytes);
  if (form == Form::Uniform) {
    fill_elements(elements.data(), affine.base, type.bytes, type.count);
  } else if (form == Form::Box) {
    std::memset(elements.data(), 0, type.count);
    write_box(elements.data<uint8_t>(), box, type, 0, type.count);
  } else {
    with_unsigned(type.bytes, [&]<class T>(T) { best_build<WriteAffine<T>>()(elements.data<T>(), &affine, &type); });
  }
  return elements;
}

}  // namespace tilec::cpu
