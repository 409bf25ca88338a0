#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <type_traits>

namespace tilec::syntax {

/// Holds the nodes of one tree, and frees them all at once.
class Arena {
 public:
  template <class T>
  T* make(const T& node) {
    return copy(std::span<const T>(&node, 1)).data();
  }

  template <class T>
  std::span<T> copy(std::span<const T> items) {
    static_assert(std::is_trivially_destructible_v<T>);
    if (items.empty()) return {};
    auto* first = static_cast<T*>(memory_.allocate(items.size_bytes(), alignof(T)));
    std::uninitialized_copy(items.begin(), items.end(), first);
    return {first, items.size()};
  }

  std::string_view text(std::string_view text) { return {copy(std::span<const char>(text)).data(), text.size()}; }

 private:
  static constexpr size_t kFirstBlockBytes = 16384;
  std::pmr::monotonic_buffer_resource memory_{kFirstBlockBytes};
};

}  // namespace tilec::syntax
