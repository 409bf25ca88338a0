#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace tilec::runtime {

/// A list that only grows, so that launches search it with no lock. Those who add to it must share one.
template <class T>
class GrowingList {
 public:
  template <class Test>
  T* find(const Test& test) const {
    for (Node* node = head_.load(std::memory_order_acquire); node != nullptr; node = node->next.get()) {
      if (test(*node->item)) return node->item.get();
    }
    return nullptr;
  }

  T& add(std::unique_ptr<T> item) {
    nodes_ = std::make_unique<Node>(Node{std::move(item), std::move(nodes_)});
    head_.store(nodes_.get(), std::memory_order_release);
    return *nodes_->item;
  }

 private:
  struct Node {
    std::unique_ptr<T> item;
    std::unique_ptr<Node> next;
  };

  std::unique_ptr<Node> nodes_;
  std::atomic<Node*> head_ = nullptr;
};

}  // namespace tilec::runtime
