#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

namespace tilec::runtime {

/// A vector of trivial values that allocates only past `N` of them, so that an ordinary launch allocates nothing.
template <class T, size_t N>
class InlineVector {
  static_assert(std::is_trivial_v<T>);

 public:
  InlineVector() {}  // NOLINT(modernize-use-equals-default): `= default` would let `{}` zero the storage.
  InlineVector(size_t count, T value) {
    reserve(count);
    size_ = count;
    std::fill_n(data_, count, value);
  }
  InlineVector(const InlineVector&) = delete;
  InlineVector& operator=(const InlineVector&) = delete;
  ~InlineVector() = default;

  void push_back(const T& value) {
    if (size_ == capacity_) [[unlikely]] {
      reserve(2 * capacity_);
    }
    data_[size_++] = value;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  std::span<const T> span() const { return {data_, size_}; }

 private:
  [[gnu::noinline]] void grow(size_t capacity) {
    auto larger = std::make_unique<T[]>(capacity);
    std::copy_n(data_, size_, larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
    capacity_ = capacity;
  }

  void reserve(size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }

  T* data_ = inline_;
  size_t size_ = 0;
  size_t capacity_ = N;
  std::unique_ptr<T[]> heap_;
  T inline_[N];
};

}  // namespace tilec::runtime
