#include "binding/python_host.h"

#include <atomic>
#include <exception>
#include <map>
#include <unordered_map>

#include "frontend/error.h"
#include "frontend/objects.h"

namespace tilec::python {
namespace {

namespace nb = nanobind;
using frontend::Integer;
using frontend::Kind;
using frontend::Value;
using frontend::Values;
using MaybeValue = std::optional<Value>;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::str to_str(std::string_view text) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
}

std::string to_text(nb::handle text) {
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<size_t>(size)};
}

/// Python normalises identifiers, so a name that is not ASCII may be stored under another spelling.
nb::str to_identifier(std::string_view name) {
  const nb::str text = to_str(name);
  if (PyUnicode_IS_ASCII(text.ptr())) return text;
  return nb::borrow<nb::str>(nb::module_::import_("unicodedata").attr("normalize")("NFKC", text));
}

/// The attribute, or a null object. Unlike a plain lookup, it lets errors other than AttributeError through.
nb::object find_attribute(nb::handle object, nb::handle name) {
  PyObject* found = PyObject_GetAttr(object.ptr(), name.ptr());
  if (found != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return checked(found);
  PyErr_Clear();
  return {};
}

std::vector<std::string> texts_of(nb::handle names) {
  std::vector<std::string> texts;
  for (const nb::handle name : names) texts.push_back(to_text(nb::str(name)));
  return texts;
}

/// Runs `action`, and reports an ordinary Python exception as a fault of the kernel.
template <class Action>
auto guarded(const Action& action) {
  try {
    return action();
  } catch (const nb::python_error& failure) {
    if (!failure.matches(PyExc_Exception)) throw;
    throw frontend::error("{}: {}", to_text(failure.type().attr("__name__")), to_text(nb::str(failure.value())));
  }
}

/// What the three kinds of host object share.
struct Wrapper {
  Wrapper(PythonHost::Converter& converter, nb::handle object) : converter(converter), object(nb::borrow(object)) {}

  PythonHost::Converter& converter;
  nb::object object;
};

template <class Base>
class Wrapped : public Base, public Wrapper {
 public:
  using Wrapper::Wrapper;

  std::string repr() const override {
    return guarded([&] {
      const bool is_named =
          PyModule_Check(object.ptr()) || (PyCallable_Check(object.ptr()) && nb::hasattr(object, "__name__"));
      return to_text(is_named ? nb::str(object.attr("__name__")) : nb::repr(object));
    });
  }
  const void* identity() const override { return object.ptr(); }
};

class PythonFunction final : public Wrapped<frontend::JitFunction> {
 public:
  using Wrapped::Wrapped;

  frontend::Definition definition() const override;
  MaybeValue lookup(std::string_view name) const override;
  std::vector<std::string> visible_names() const override { return texts_of(object.attr("fn").attr("__globals__")); }
  MaybeValue default_of(std::string_view parameter) const override;

 private:
  mutable std::optional<frontend::ParsedFunction> parsed_;
};

class PythonClass final : public Wrapped<frontend::Class> {
 public:
  using Wrapped::Wrapped;

  MaybeValue member(std::string_view name) const override { return ask("class_member", name); }
  MaybeValue default_of(std::string_view field) const override { return ask("field_default", field); }
  bool is_method(std::string_view name) const override { return ask("is_method", name).has_value(); }
  bool extends(const Class& other) const override {
    return PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(object.ptr()),
                            reinterpret_cast<PyTypeObject*>(dynamic_cast<const Wrapper&>(other).object.ptr())) != 0;
  }

 private:
  MaybeValue ask(const char* question, std::string_view name) const;
};

/// What a `tl.tensor` holds in Python.
struct Handle {
  uint64_t compile;
  Value value;
};

constexpr const char* kHandleName = "tilec.value";

}  // namespace

/// Translates between Python objects and values. The common cases are here; tilec.language._bridge has the rest.
class PythonHost::Converter {
 public:
  /// A function of the bridge.
  nb::object bridge(const char* name) const { return bridge_.attr(name); }

  Value to_value(nb::handle object) {
    PyObject* const raw = object.ptr();
    if (object.is_none()) return {};
    if (PyBool_Check(raw)) return Value::boolean(raw == Py_True);
    if (PyFloat_Check(raw)) return Value::real(PyFloat_AS_DOUBLE(raw));
    if (PyUnicode_Check(raw)) return Value::string(to_text(object));
    if (PyLong_Check(raw)) return to_integer(object);
    // The caller holds one reference, and a list that has no other cannot change.
    if (PyList_Check(raw) && Py_REFCNT(raw) > 1) watches.add_contents(object);
    if (PyTuple_CheckExact(raw) || PyList_CheckExact(raw)) return Value::tuple(to_values(object));
    if (const auto known = converted_.find(raw); known != converted_.end()) return known->second.second;
    Value value = convert(object);
    converted_.try_emplace(raw, nb::borrow(object), value);
    return value;
  }

  Values to_values(nb::handle sequence) {
    if (Py_EnterRecursiveCall(" while reading a nested constexpr") != 0) throw nb::python_error();
    const std::unique_ptr<Converter, void (*)(Converter*)> leave(this, [](Converter*) { Py_LeaveRecursiveCall(); });
    Values values;
    for (const nb::handle item : sequence) values.push_back(to_value(item));
    return values;
  }

  /// For the bridge's answers, which are a tuple of one item or of none.
  MaybeValue to_optional(nb::handle answer) { return nb::len(answer) == 0 ? MaybeValue() : to_value(answer[0]); }

  nb::object to_python(const Value& value) {
    switch (value.kind()) {
      case Kind::None: return nb::none();
      case Kind::Bool: return nb::bool_(value.integer() != 0);
      case Kind::Integer: return checked(PyLong_FromString(frontend::to_string(value.integer()).c_str(), nullptr, 10));
      case Kind::Real: return nb::float_(value.real());
      case Kind::String: return to_str(value.string());
      case Kind::Type: {
        const frontend::Type& type = value.type();
        return bridge("make_type")(to_str(name_of(type.dtype)), int{type.indirections}, type.is_const,
                                   to_python(frontend::integer_tuple(type.shape)));
      }
      case Kind::Tuple: {
        const auto& tuple = *value.as<frontend::Tuple>();
        if (tuple.owner.is_none()) return to_tuple(tuple.items);
        nb::list fields;
        for (const std::string& field : tuple.fields) fields.append(to_str(field));
        return bridge("make_instance")(to_python(tuple.owner), fields, to_tuple(tuple.items));
      }
      case Kind::Slice: {
        const auto& slice = *value.as<frontend::Slice>();
        return checked(
            PySlice_New(to_python(slice.start).ptr(), to_python(slice.stop).ptr(), to_python(slice.step).ptr()));
      }
      default: break;
    }
    if (const auto* wrapper = dynamic_cast<const Wrapper*>(value.host_object())) return wrapper->object;
    if (const auto path = frontend::library_path(value)) return bridge("library_member")(to_str(*path));
    const nb::capsule handle(new Handle{serial_, value}, kHandleName,
                             [](void* held) noexcept { delete static_cast<Handle*>(held); });
    const auto* view = value.as<frontend::View>();
    return bridge(view != nullptr && view->is_descriptor ? "make_descriptor" : "make_tensor")(handle);
  }

  nb::tuple to_tuple(const Values& values) {
    nb::list items;
    for (const Value& value : values) items.append(to_python(value));
    return nb::tuple(items);
  }

  /// A variable of `function`'s closure, of its module, or of `builtins`.
  MaybeValue lookup(nb::handle jit_function, std::string_view name) {
    const std::pair<const void*, std::string> key(jit_function.ptr(), name);
    if (const auto known = variables_.find(key); known != variables_.end()) return known->second;
    const nb::str identifier = to_identifier(name);
    const nb::object function = jit_function.attr("fn");
    nb::object scope = find_cell(function, identifier);
    nb::handle object;
    if (scope) {
      object = PyCell_GET(scope.ptr());
    } else {
      scope = function.attr("__globals__");
      object = PyDict_GetItem(scope.ptr(), identifier.ptr());
    }
    MaybeValue value;
    if (object) {
      value = to_value(nb::borrow(object));
      if (is_data(object, *value)) watches.add_variable(scope, identifier, object, value->kind() <= Kind::Tuple);
    } else if (!frontend::library_member("builtins." + key.second)) {
      if (const nb::handle builtin = PyDict_GetItem(PyEval_GetBuiltins(), identifier.ptr())) value = to_value(builtin);
    }
    return variables_[key] = value;
  }

  /// Modules and functions are taken to stay where they are, as in Triton.
  static bool is_data(nb::handle object, const Value& value) {
    if (!value.is(Kind::Foreign)) return value.kind() <= Kind::Tuple;
    return PyType_Check(object.ptr()) || (!PyModule_Check(object.ptr()) && PyCallable_Check(object.ptr()) == 0);
  }

  Value attribute_value(nb::handle owner, nb::handle name, nb::handle found) {
    const Value value = to_value(found);
    if (!is_data(found, value)) {
      watches.add_contents(owner);  // It may be a method of a dict.
    } else if (!nb::cast<bool>(bridge("is_fixed")(owner))) {
      watches.add_attribute(owner, name, found);
    }
    return value;
  }

  /// Watches the globals and attributes that the text of a plain function names.
  void watch_reads_of(nb::handle function) {
    for (const nb::handle read : bridge("reads_of")(function)) {
      const nb::object owner = read[0];
      const bool is_variable = PyDict_Check(owner.ptr()) || PyCell_Check(owner.ptr());
      is_variable ? watches.add_variable(owner, read[1], read[2], false)
                  : watches.add_attribute(owner, read[1], read[2]);
      watches.add_contents(read[2]);
    }
  }

  Watches watches;

 private:
  static nb::object find_cell(nb::handle function, nb::handle name) {
    const nb::object cells = function.attr("__closure__");
    if (cells.is_none()) return {};
    size_t index = 0;
    for (const nb::handle variable : function.attr("__code__").attr("co_freevars")) {
      if (variable.equal(name)) return cells[index];
      ++index;
    }
    return {};
  }

  Value to_integer(nb::handle object) {
    int overflow = 0;
    const int64_t small = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
    if (overflow == 0) return Value::integer(small);
    const int64_t high = PyLong_AsLongLongAndOverflow((object >> nb::int_(64)).ptr(), &overflow);
    if (overflow != 0) return std::make_shared<Wrapped<frontend::Foreign>>(*this, object);
    return Value::integer(Integer{high} << 64 | PyLong_AsUnsignedLongLongMask(object.ptr()));
  }

  Value convert(nb::handle object) {
    if (PyModule_Check(object.ptr())) return std::make_shared<Wrapped<frontend::Foreign>>(*this, object);
    if (nb::hasattr(object.type(), "__tilec_jit__")) return std::make_shared<PythonFunction>(*this, object);
    if (PyFunction_Check(object.ptr())) {
      const nb::object path = nb::getattr(object, "__tilec_builtin__", nb::none());
      if (MaybeValue member = path.is_none() ? MaybeValue() : frontend::library_member(to_text(path))) return *member;
    }
    const nb::object description = bridge("describe")(object);
    const std::string tag = to_text(description[0]);
    if (tag == "wrapped") watches.add_attribute(object, nb::str("value"), description[1]);
    if (tag == "same" || tag == "wrapped") return to_values(nb::make_tuple(description[1]))[0];
    if (tag == "type") return to_type(description);
    if (tag == "class") return to_class(object, description);
    if (tag == "handle") return held_by(description[1]);
    if (tag == "slice")
      return frontend::make_slice(to_value(description[1]), to_value(description[2]), to_value(description[3]));
    if (tag == "instance") {
      const Value owner = to_value(object.type());
      return Value::instance(owner, to_values(description[1]), owner.as<frontend::Class>()->fields);
    }
    if (MaybeValue member = tag == "member" ? frontend::library_member(to_text(description[1])) : MaybeValue())
      return *member;
    return std::make_shared<Wrapped<frontend::Foreign>>(*this, object);
  }

  static Value to_type(nb::handle description) {
    const std::optional<frontend::DType> dtype = frontend::dtype_named(to_text(description[1]));
    if (!dtype) throw frontend::error("there is no type named '{}'", to_text(description[1]));
    frontend::Type type{*dtype, nb::cast<uint8_t>(description[2]), nb::cast<bool>(description[3]), {}};
    for (const nb::handle extent : description[4]) type.shape.push_back(nb::cast<int>(extent));
    return type;
  }

  Value to_class(nb::handle object, nb::handle description) {
    auto result = std::make_shared<PythonClass>(*this, object);
    result->name = to_text(object.attr("__name__"));
    for (const nb::handle field : description[1]) result->fields.push_back(to_text(field));
    for (const nb::handle flag : description[2]) result->is_constexpr.push_back(nb::cast<bool>(flag));
    return result;
  }

  Value held_by(nb::handle capsule) const {
    const auto* handle = static_cast<const Handle*>(PyCapsule_GetPointer(capsule.ptr(), kHandleName));
    if (handle == nullptr) throw nb::python_error();
    if (handle->compile != serial_)
      throw frontend::error("this tensor was kept from the compilation of another kernel");
    return handle->value;
  }

  static inline std::atomic<uint64_t> compiles_;

  uint64_t serial_ = ++compiles_;
  nb::object bridge_ = nb::module_::import_("tilec.language._bridge");
  std::unordered_map<PyObject*, std::pair<nb::object, Value>> converted_;
  std::map<std::pair<const void*, std::string>, MaybeValue> variables_;
};

namespace {

frontend::Definition PythonFunction::definition() const {
  if (!parsed_) {
    parsed_.emplace(guarded([&] {
      const nb::object source = object.attr("_source")();
      return std::make_shared<SourceFile>(
          SourceFile{to_text(source[0]), to_text(source[2]), nb::cast<uint32_t>(source[1])});
    }));
  }
  return parsed_->definition();
}

MaybeValue PythonFunction::lookup(std::string_view name) const {
  return guarded([&] { return converter.lookup(object, name); });
}

MaybeValue PythonFunction::default_of(std::string_view parameter) const {
  return guarded([&] {
    return converter.to_optional(converter.bridge("parameter_default")(object.attr("fn"), to_identifier(parameter)));
  });
}

MaybeValue PythonClass::ask(const char* question, std::string_view name) const {
  return guarded([&] { return converter.to_optional(converter.bridge(question)(object, to_identifier(name))); });
}

}  // namespace

PythonHost::PythonHost() : converter_(std::make_unique<Converter>()) {}
PythonHost::~PythonHost() = default;

Value PythonHost::to_value(nb::handle object) {
  return guarded([&] { return converter_->to_value(object); });
}

nb::object PythonHost::to_python(const Value& value) { return converter_->to_python(value); }

const Watches& PythonHost::watches() const { return converter_->watches; }

std::vector<std::string> PythonHost::attribute_names(const Value& object) {
  return guarded([&] { return texts_of(checked(PyObject_Dir(converter_->to_python(object).ptr()))); });
}

MaybeValue PythonHost::attribute(const Value& object, std::string_view name) {
  return guarded([&] {
    const nb::object owner = to_python(object);
    const nb::str identifier = to_identifier(name);
    const nb::object found = find_attribute(owner, identifier);
    return found ? converter_->attribute_value(owner, identifier, found) : MaybeValue();
  });
}

Value PythonHost::call(frontend::Compiler& compiler, const Value& callee, const frontend::CallArguments& arguments) {
  // The callee may use the language, on tensors too. The bridge drops this function when the call ends.
  std::exception_ptr failure;
  const nb::object reenter =
      nb::cpp_function([&](nb::handle action, nb::handle subject, nb::handle positional, nb::dict keywords) {
        try {
          frontend::CallArguments inner{converter_->to_values(positional), {}};
          for (const auto [name, value] : keywords) inner.keywords.emplace_back(to_text(name), to_value(value));
          const std::string verb = to_text(action);
          if (verb == "call") return converter_->to_tuple({compiler.call(to_value(subject), std::move(inner))});
          if (verb == "apply") return converter_->to_tuple({compiler.apply(to_text(subject), inner.positional)});
          const MaybeValue found = compiler.attribute(inner.positional.at(0), to_text(subject));
          return converter_->to_tuple(found ? Values{*found} : Values{});
        } catch (const CompileError&) {
          failure = std::current_exception();
          throw;
        }
      });
  try {
    return guarded([&] {
      nb::dict keywords;
      for (const auto& [name, value] : arguments.keywords) keywords[to_identifier(name)] = to_python(value);
      const nb::object function = to_python(callee);
      const nb::tuple positional = converter_->to_tuple(arguments.positional);
      const nb::object result = converter_->bridge("call")(reenter, function, positional, keywords);
      converter_->watch_reads_of(function);
      converter_->watches.add_contents(positional);
      for (const auto [name, value] : keywords) converter_->watches.add_contents(value);
      return converter_->to_value(result);
    });
  } catch (const CompileError&) {
    if (failure) std::rethrow_exception(failure);
    throw;
  }
}

Value PythonHost::apply(std::string_view function, const Values& operands) {
  return guarded([&] {
    const nb::tuple objects = converter_->to_tuple(operands);
    const nb::object result = converter_->bridge("apply")(to_str(function), objects);
    if (function == "getitem" && PyDict_CheckExact(nb::object(objects[0]).ptr())) {
      converter_->watches.add_item(objects[0], objects[1], result);
    } else {
      converter_->watches.add_contents(objects);
    }
    return converter_->to_value(result);
  });
}

void PythonHost::print(std::string_view text) {
  guarded([&] { nb::print(to_str(text), nb::str("")); });
}

}  // namespace tilec::python
