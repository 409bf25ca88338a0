#include "check/footprint.h"

#include <algorithm>

#include "support/bits.h"

namespace tilec::check {

Picture::Picture(const Tensor& tensor) : begin_(ViewBytes(tensor).begin()), step_(tensor.element_bytes) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  int64_t span = tensor.element_bytes;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] <= 1 || tensor.strides[i] == 0) continue;
    axes.emplace_back(std::abs(tensor.strides[i]), tensor.shape[i]);
    span += std::abs(tensor.strides[i]) * (tensor.shape[i] - 1);
  }
  std::ranges::sort(axes);
  if (!axes.empty()) step_ = axes[0].first;
  if (axes.size() > 1) {
    pitch_ = axes[1].first;
    columns_ = std::min(axes[0].second, ceil_div(pitch_, step_));
  } else {
    const int64_t length = ceil_div(span, step_);
    columns_ = std::min(length, int64_t{1} << (log2_of(length) / 2 + 1));
    pitch_ = columns_ * step_;
  }
  rows_ = ceil_div(span, pitch_);
}

int Picture::cell_at(uint64_t address) const {
  const auto offset = static_cast<int64_t>(address - begin_);
  return offset < 0 || offset / pitch_ >= rows_ || offset % pitch_ / step_ >= columns_ ? -1 : nearest_cell(address);
}

int Picture::nearest_cell(uint64_t address) const {
  const int64_t offset = std::clamp<int64_t>(static_cast<int64_t>(address - begin_), 0, rows_ * pitch_ - 1);
  const int64_t column = std::min(offset % pitch_ / step_, columns_ - 1);
  return static_cast<int>(offset / pitch_ * height() / rows_ * width() + column * width() / columns_);
}

void Footprint::add(Layer layer, int cell) {
  if (cell < 0) return;
  layers_[layer].resize(Picture::kMaxCells * Picture::kMaxCells);
  layers_[layer][cell] = true;
}

std::vector<int> Footprint::runs(Layer layer) const {
  std::vector<int> runs;
  const std::vector<bool>& cells = layers_[layer];
  for (int cell = 0; cell < std::ssize(cells); ++cell) {
    if (!cells[cell]) continue;
    if (cell == 0 || !cells[cell - 1]) runs.insert(runs.end(), {cell, 0});
    ++runs.back();
  }
  return runs;
}

}  // namespace tilec::check
