#include "binding/watches.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "support/error.h"

namespace tilec::python {
namespace {

namespace nb = nanobind;

/// What cannot be compared counts as different.
bool is_equal(nb::handle first, nb::handle second) {
  const int outcome = PyObject_RichCompareBool(first.ptr(), second.ptr(), Py_EQ);
  if (outcome < 0) PyErr_Clear();
  return outcome > 0;
}

}  // namespace

nb::object Watches::Watch::read() const {
  PyObject* const raw = owner.ptr();
  if (kind == Kind::Contents) return owner;
  if (kind != Kind::Attribute) return nb::borrow(PyCell_Check(raw) ? PyCell_GET(raw) : PyDict_GetItem(raw, key.ptr()));
  PyObject* found = PyObject_GetAttr(raw, key.ptr());
  if (found == nullptr) PyErr_Clear();
  return nb::steal(found);
}

bool Watches::Watch::holds() const {
  if (kind == Kind::Contents && PyList_Check(owner.ptr())) {
    const auto items = [](nb::handle list) {
      return std::span(PySequence_Fast_ITEMS(list.ptr()), PyList_GET_SIZE(list.ptr()));
    };
    return std::ranges::equal(items(owner), items(value));
  }
  const nb::object now = read();
  const bool needs_type = kind != Kind::Constant && kind != Kind::Contents;
  return now.is_valid() && (!needs_type || now.type().is(value.type())) && is_equal(now, value);
}

void Watches::add(Watch watch) {
  // A kernel reads few things, unless it is generated, and then it reads each once.
  constexpr size_t kRecent = 64;
  const auto is_same = [&](const Watch& other) {
    return other.kind == watch.kind && other.owner.is(watch.owner) && is_equal(other.key, watch.key);
  };
  const auto recent = std::span(watches_).last(std::min(watches_.size(), kRecent));
  if (std::ranges::none_of(recent, is_same) && watch.holds()) watches_.push_back(std::move(watch));
}

void Watches::add_variable(nb::handle scope, nb::handle name, nb::handle value, bool is_constant) {
  add({is_constant ? Kind::Constant : Kind::Variable, nb::borrow(scope), nb::borrow(name), nb::borrow(value)});
}

void Watches::add_attribute(nb::handle object, nb::handle name, nb::handle value) {
  add({Kind::Attribute, nb::borrow(object), nb::borrow(name), nb::borrow(value)});
}

void Watches::add_item(nb::handle dictionary, nb::handle key, nb::handle value) {
  add({Kind::Item, nb::borrow(dictionary), nb::borrow(key), nb::borrow(value)});
}

void Watches::add_contents(nb::handle container, int depth) {
  constexpr int kDeepest = 8;
  PyObject* const raw = container.ptr();
  const bool can_change = PyList_Check(raw) || PyDict_Check(raw) || PySet_Check(raw);
  if (depth > kDeepest || !(can_change || PyTuple_Check(raw))) return;
  if (can_change) {
    PyObject* copy = PyDict_Check(raw) ? PyDict_Copy(raw) : PySet_Check(raw) ? PySet_New(raw) : PySequence_List(raw);
    if (copy == nullptr) throw nb::python_error();
    add({Kind::Contents, nb::borrow(container), nb::none(), nb::steal(copy)});
  }
  for (const nb::handle item : PyDict_Check(raw) ? nb::steal(PyDict_Values(raw)) : nb::borrow(container))
    add_contents(item, depth + 1);
}

bool Watches::still_hold(const std::string& kernel) const {
  bool all = true;
  for (const Watch& watch : watches_) {
    if (watch.holds()) continue;
    all = false;
    if (watch.kind != Kind::Constant) continue;
    const nb::object now = watch.read();
    throw LaunchError(fmt::format("Global variable {} has changed since we compiled this kernel, from {} to {}",
                                  nb::str(watch.key).c_str(), nb::str(watch.value).c_str(),
                                  now.is_valid() ? nb::str(now).c_str() : "nothing"))
        .with_help(
            fmt::format("pass it to {} as a tl.constexpr parameter, so that each value gets its own code", kernel));
  }
  return all;
}

int Watches::traverse(visitproc visit, void* arg) const {
  for (const Watch& watch : watches_) {
    Py_VISIT(watch.owner.ptr());
    Py_VISIT(watch.key.ptr());
    Py_VISIT(watch.value.ptr());
  }
  return 0;
}

}  // namespace tilec::python
