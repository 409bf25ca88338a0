#pragma once

#include <deque>
#include <span>
#include <string>
#include <unordered_map>

#include "check/label.h"
#include "check/tensor.h"

namespace tilec::check {

/// The memory that a pointer is entitled to, given where it came from.
struct Region {
  std::string name;
  uint64_t base;  ///< What `name` points to.
  cpu::Storage storage;
  ViewBytes view;
  const Tensor* tensor = nullptr;  ///< Null if the pointer was made from an integer, or its argument has no shape.

  bool stores(uint64_t address, uint64_t bytes) const {
    return address - storage.address <= storage.bytes && bytes <= storage.bytes - (address - storage.address);
  }
};

/// The regions of one launch, which the labels of pointers name.
class Regions {
 public:
  Regions(const ir::Function& function, std::span<const Tensor> tensors);

  /// Labels a program's pointer parameters.
  void label_parameters(cpu::Program& program);
  /// Gives each pointer that was just made from an integer the storage that it points into.
  void label_by_address(cpu::Program& program, ir::Value pointers);

  /// Null if `label` names none.
  const Region* find(Label label) const {
    return label != 0 && mark_of(label) == Mark::Region ? &regions_[label - 1] : nullptr;
  }
  /// Such as "x_ptr + 12", for a pointer to elements of `element_bytes`.
  std::string pointer_text(Label label, uint64_t address, int element_bytes) const;

 private:
  Label add(Region region);
  Label label_of_storage(cpu::Host& host, uint64_t address);

  std::deque<Region> regions_;
  std::vector<Label> of_parameter_;
  std::unordered_map<uint64_t, Label> of_storage_;
};

}  // namespace tilec::check
