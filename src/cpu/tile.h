#pragma once

#include <array>
#include <cstdint>

#include "cpu/buffer.h"
#include "ir/type.h"

namespace tilec::cpu {

/// Tiles of a higher rank are uniform or dense.
inline constexpr int kMaxSymbolicRank = 5;

template <class T>
using PerAxis = std::array<T, kMaxSymbolicRank>;

/// What the executor needs to know of a value's type, worked out once.
struct TileType {
  explicit TileType(const ir::Type& type);

  const ir::Type* full;
  int count;
  int bytes;  ///< Of one element.
  int rank;
  PerAxis<int> extents;  ///< 1 past the rank.
};

/// The integers base + sum(strides[axis] * index[axis]). None of them has wrapped, and an axis of extent 1 has stride
/// 0.
struct Affine {
  int64_t base = 0;
  PerAxis<int64_t> strides{};

  int64_t lowest(const TileType& type) const;
  int64_t highest(const TileType& type) const;
};

/// The mask that is true where begin <= index < end on every axis. It is neither empty nor full.
struct Box {
  PerAxis<int> begin{};
  PerAxis<int> end{};
};

enum class Form : uint8_t {
  Uniform,  ///< Every element is `affine.base`, sign-extended from its size in bytes. The strides are 0.
  Affine,
  Box,
  Dense,  ///< `data` has the elements in row-major order. A boolean is a byte, 0 or 1.
};

/// The value of a scalar or a tile in one program.
struct Tile {
  Form form = Form::Uniform;
  /// An observer's mark on every element, unless `labels` has a uint32_t for each. The executor only carries the two
  /// along the edges of control flow.
  uint32_t label = 0;
  Affine affine;
  Box box;
  Buffer data;
  Buffer labels;

  bool is_uniform() const { return form == Form::Uniform; }
  /// Whether `affine` describes the elements.
  bool is_linear() const { return form <= Form::Affine; }
  int64_t scalar() const { return affine.base; }

  /// Keeps the low `bytes` of `bits`.
  void set_uniform(uint64_t bits, int bytes) {
    const int unused = 64 - 8 * bytes;
    form = Form::Uniform;
    affine = {static_cast<int64_t>(bits << unused) >> unused, {}};
  }
  /// These three choose the uniform form where it fits.
  void set_affine(const Affine& value);
  void set_box(const Box& value, const TileType& type);
  void set_dense(Buffer elements, const TileType& type);

  /// One element, sign-extended from its size in bytes.
  int64_t element(const TileType& type, int lane) const;
  /// The elements in row-major order, written out first if the form is symbolic.
  Buffer dense(const TileType& type, BufferPool& pool) const;
};

/// The box that holds every element.
Box whole_box(const TileType& type);

}  // namespace tilec::cpu
