#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace tilec::cpu {

class BufferPool;

/// A shared reference to the elements of a tile, aligned and padded to 64 bytes. It stays on one thread at a time.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer& other) : header_(other.header_) {
    if (header_ != nullptr) ++header_->references;
  }
  Buffer(Buffer&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Buffer() { reset(); }

  explicit operator bool() const { return header_ != nullptr; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(header_ + 1);
  }

  void reset() {
    if (header_ != nullptr && --header_->references == 0) header_->next = std::exchange(*header_->free_list, header_);
    header_ = nullptr;
  }

 private:
  friend class BufferPool;

  /// The elements follow it. It has no initialisers, so that a new array of them is left untouched.
  struct alignas(64) Header {
    int references;
    Header** free_list;
    Header* next;
  };

  explicit Buffer(Header* header) : header_(header) {}

  Header* header_ = nullptr;
};

/// Recycles buffers, the last freed first, so that a program keeps working in the same few cache lines.
/// It must outlive them.
class BufferPool {
 public:
  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  /// The contents are unspecified.
  Buffer allocate(size_t bytes);

 private:
  std::array<Buffer::Header*, 48> free_lists_{};  ///< By the logarithm of the size.
};

}  // namespace tilec::cpu
