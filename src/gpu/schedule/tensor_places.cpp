#include "gpu/schedule/tensor_places.h"

#include <algorithm>

#include "support/bits.h"

namespace tilec::gpu {
namespace {

using ir::Op;

constexpr int kColumnsPerBit = kTensorColumns / 64;
constexpr int kAlignment = 32;

struct Placer {
  /// The dot whose sum `dot` can go on with. The hardware keeps only dots of one kind and shape in order.
  const Op* continued_by(const Op& dot) const {
    const Op* source = function.defined_by(dot.operands[2], ir::OpKind::Dot);
    if (!places.contains(source) || uses.only(source->result()) == nullptr || uses.parent(*source) != uses.parent(dot))
      return nullptr;
    const bool is_alike = &dots.at(source).instruction() == &dots.at(&dot).instruction() &&
                          dots.at(source).scales_per_step() == dots.at(&dot).scales_per_step();
    return is_alike ? source : nullptr;
  }

  /// Returns the next free column.
  int place(const Op& dot, const int first) {
    const DotLayout& layout = dots.at(&dot);
    TensorPlace place;
    int next = first;
    const auto take = [&](int count) {
      if (next + count <= kTensorColumns) place.mask |= column_mask(next, count);
      return std::exchange(next, next + static_cast<int>(round_up(count, kAlignment)));
    };
    const int bands = layout.m() / kTensorRows;
    const Op* source = continued_by(dot);
    place.sum = source != nullptr ? places.at(source).sum : take(bands * layout.n());
    if (source != nullptr) place.mask = column_mask(place.sum, bands * layout.n());
    if (holds_a && holds_a(dot)) place.a = take(bands * layout.k() / 2);
    for (size_t side = 0; layout.is_scaled() && side < 2; ++side)
      place.scales[side] =
          take(static_cast<int>(function.type(dot.operands[DotLayout::kScales + side]).size() / 32 / 4));
    if (next > kTensorColumns) return first;
    places.emplace(&dot, place);
    return next;
  }

  void visit(const ir::Block& block, int next) {
    for (const Op* op : block.ops) {
      if (op->kind == ir::OpKind::Dot && dots.at(op).unit() == DotLayout::Unit::Tcgen05) next = place(*op, next);
    }
    for (const Op* op : block.ops) {
      for (const ir::Block& region : op->regions) visit(region, next);
    }
  }

  const ir::Function& function;
  const analysis::Uses& uses;
  const DotLayouts& dots;
  const std::function<bool(const Op&)>& holds_a;
  TensorPlaces places;
};

}  // namespace

uint64_t column_mask(int first, int count) {
  return low_bits(static_cast<int>(ceil_div(count, kColumnsPerBit))) << (first / kColumnsPerBit);
}

TensorPlaces place_dots(const ir::Function& function, const analysis::Uses& uses, const DotLayouts& dots,
                        const std::function<bool(const Op&)>& holds_a) {
  Placer placer{function, uses, dots, holds_a};
  if (!dots.empty()) placer.visit(function.body(), 0);
  return std::move(placer.places);
}

int columns_for(const TensorPlaces& places) {
  uint64_t mask = 0;
  for (const auto& [dot, place] : places) mask |= place.mask;
  const unsigned end = std::bit_width(mask) * kColumnsPerBit;
  return mask == 0 ? 0 : std::max(static_cast<int>(std::bit_ceil(end)), kAlignment);
}

}  // namespace tilec::gpu
