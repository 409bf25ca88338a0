#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

namespace tilec::python {

/// What a compile read of Python's objects that could change later, and what it found.
class Watches {
 public:
  /// A global, whose `scope` is a module's dict, or a closure's variable, whose `scope` is its cell. If `is_constant`,
  /// it is an error to launch after it has changed, as in Triton.
  void add_variable(nanobind::handle scope, nanobind::handle name, nanobind::handle value, bool is_constant);
  /// These are left out if a second read gives something else.
  void add_attribute(nanobind::handle object, nanobind::handle name, nanobind::handle value);
  void add_item(nanobind::handle dictionary, nanobind::handle key, nanobind::handle value);
  /// All that a list, a dict or a set holds, at any depth. Other objects are ignored.
  void add_contents(nanobind::handle container, int depth = 0);

  bool is_empty() const { return watches_.empty(); }
  /// Whether the kernel is still right. Throws LaunchError if a constant has changed.
  bool still_hold(const std::string& kernel) const;

  int traverse(visitproc visit, void* arg) const;

 private:
  enum class Kind : uint8_t { Constant, Variable, Attribute, Item, Contents };

  struct Watch {
    Kind kind;
    nanobind::object owner;
    nanobind::object key;
    nanobind::object value;  ///< For Contents, a shallow copy.

    /// Null if it is gone.
    nanobind::object read() const;
    bool holds() const;
  };

  void add(Watch watch);

  std::vector<Watch> watches_;
};

}  // namespace tilec::python
