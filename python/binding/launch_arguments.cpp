#include "binding/launch_arguments.h"

#include <fmt/core.h>

#include <array>
#include <string_view>
#include <unordered_map>

#include "binding/launch_torch.h"
#include "binding/module.h"

namespace tilec::python {

using frontend::DType;
using runtime::ParameterRule;

namespace {

/// Numbered as in tilec/memory/kinds.py.
enum class Kind : uint8_t {
  Unknown,
  Constant,
  Constexpr,
  Bool,
  Integer,
  Real,
  Tuple,
  NamedTuple,
  Torch,
  Pointer,
  Array,
  Descriptor,
  Convertible,
};

/// Remembers a value for each of a set of hashable objects. It holds them for ever, so their addresses identify them.
template <class T>
class Memo {
 public:
  /// `make` is called for an object that is not equal to an earlier one of the same type.
  template <class Make>
  T get(PyObject* object, const Make& make) {
    auto& recent = recent_[(reinterpret_cast<uintptr_t>(object) * 0x9E3779B97F4A7C15) >> 56];
    if (recent.first == object) return recent.second;

    const nb::object key = owned(PyTuple_Pack(2, Py_TYPE(object), object));
    if (PyObject* index = PyDict_GetItemWithError(indices_.ptr(), key.ptr())) {
      const auto& known = entries_[PyLong_AsSize_t(index)];
      if (known.first == object) recent = known;
      return known.second;
    }
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    const T value = make();
    indices_[key] = entries_.size();
    entries_.emplace_back(Py_NewRef(object), value);
    return value;
  }

 private:
  std::array<std::pair<PyObject*, T>, 256> recent_{};
  nb::dict indices_;
  std::vector<std::pair<PyObject*, T>> entries_;
};

/// Made on first use, and never destroyed, since the interpreter may be gone by then.
template <class T>
T& immortal() {
  static T* instance = nullptr;
  if (instance == nullptr) [[unlikely]] {
    instance = new T;
  }
  return *instance;
}

struct Constants {
  Memo<uint32_t> ids;
  std::vector<PyObject*> objects{Py_None};
};

uint32_t id_of(PyObject* object) {
  Constants& constants = immortal<Constants>();
  try {
    return constants.ids.get(object, [&] {
      constants.objects.push_back(object);
      return static_cast<uint32_t>(constants.objects.size() - 1);
    });
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    raise_error("ArgumentError",
                fmt::format("a constexpr argument must be hashable, and a {} is not", Py_TYPE(object)->tp_name));
  }
}

struct DTypeInfo {
  DType element = DType::Void;
  PyObject* text = nullptr;  ///< `str(dtype)`
};

DTypeInfo dtype_info(nb::handle dtype) {
  return immortal<Memo<DTypeInfo>>().get(dtype.ptr(), [&] {
    const nb::str name(helper("memory.kinds", "dtype_name")(dtype));
    return DTypeInfo{frontend::dtype_named(name.c_str()).value_or(DType::Void), nb::str(dtype).release().ptr()};
  });
}

DTypeInfo torch_dtype(PyObject* tensor, int32_t number) {
  static std::array<DTypeInfo, 128> known;  // PyTorch's numbers are those of an int8.
  DTypeInfo& info = known.at(number);
  if (info.text == nullptr) info = dtype_info(attribute(tensor, names.dtype));
  return info;
}

DType element_of(const ParameterRule& rule, const DTypeInfo& dtype) {
  if (dtype.element == DType::Void) [[unlikely]] {
    if (rule.is_pinned) return rule.type.dtype;
    raise_error("ArgumentError", fmt::format("argument `{}` has the dtype {}, which kernels do not support", rule.name,
                                             nb::borrow<nb::str>(dtype.text).c_str()));
  }
  return dtype.element;
}

runtime::Footprint footprint_of(nb::handle object) {
  const nb::object found = helper("memory.views", "footprint_of")(object);
  if (found.is_none()) return runtime::Footprint::unknown();
  return {to_address(found[0]), to_address(found[1]), to_address(found[2])};
}

bool is_true(PyObject* object) {
  const int truth = PyObject_IsTrue(object);
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

double to_double(PyObject* object) { return PyFloat_AS_DOUBLE(owned(PyNumber_Float(object)).ptr()); }

using Sides = runtime::InlineVector<int64_t, 8>;

void read_sides(nb::handle descriptor, PyObject* name, Sides& sides) {
  const nb::object sequence =
      owned(PySequence_Fast(attribute(descriptor, name).ptr(), "a descriptor's shapes and strides must be sequences"));
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(sequence.ptr()); ++i) {
    const int64_t side = PyLong_AsLongLong(PySequence_Fast_GET_ITEM(sequence.ptr(), i));
    if (side == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    sides.push_back(side);
  }
}

/// The lists of a TensorDescriptor, which may have changed since it was made.
class DescriptorFields {
 public:
  explicit DescriptorFields(nb::handle descriptor) {
    read_sides(descriptor, names.shape, shape_);
    read_sides(descriptor, names.strides, strides_);
    read_sides(descriptor, names.block_shape, block_shape_);
    const nb::str padding(attribute(descriptor, names.padding));
    const std::string_view text = padding.c_str();
    if (text != "zero" && text != "nan") {
      throw LaunchError(fmt::format("a tensor descriptor's padding must be 'zero' or 'nan', got '{}'", text));
    }
    padding_ = text == "nan" ? ir::Padding::Nan : ir::Padding::Zero;
    rounds_ = nb::getattr(descriptor, names.round_f32_to_tf32, nb::none()).ptr() == Py_True;
  }

  runtime::DescriptorView over(uint64_t address, DType element) const {
    return {address, element, shape_.span(), strides_.span(), block_shape_.span(), padding_, rounds_};
  }

 private:
  Sides shape_, strides_, block_shape_;
  ir::Padding padding_;
  bool rounds_;
};

/// Stops a list that holds itself from overflowing the stack.
class Nesting {
 public:
  Nesting() {
    if (Py_EnterRecursiveCall(" while reading a kernel's arguments") != 0) throw nb::python_error();
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { Py_LeaveRecursiveCall(); }
};

}  // namespace

struct ArgumentReader::TypeInfo {
  Kind kind = Kind::Unknown;
  std::optional<TorchTensors> torch;  ///< Set if the kind is Torch.
};

const ArgumentReader::TypeInfo& ArgumentReader::info_of(PyObject* object) {
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  return *immortal<Memo<const TypeInfo*>>().get(type, [&] {
    TypeInfo info{static_cast<Kind>(nb::cast<int>(helper("memory.kinds", "kind_of")(nb::handle(object))))};
    if (info.kind == Kind::Torch) info.torch = TorchTensors::find(object);
    if (info.kind == Kind::Torch && !info.torch) info.kind = Kind::Pointer;
    return new TypeInfo(info);
  });
}

void ArgumentReader::read(const ParameterRule& rule, PyObject* object) {
  if (object == Py_None && rule.is_pinned && rule.type.is_pointer())
    return out_.add_pointer(rule, 0, {}, rule.type.dtype);
  if (rule.is_constexpr || object == Py_None) return read_constant(object);
  if (PyLong_CheckExact(object)) return read_integer(rule, object);
  if (PyFloat_CheckExact(object)) return out_.add_real(rule, PyFloat_AS_DOUBLE(object));

  const TypeInfo& info = info_of(object);
  switch (info.kind) {
    case Kind::Torch:
    case Kind::Pointer:
    case Kind::Array: {
      const Pointer pointer = read_pointer(rule, info, object);
      return out_.add_pointer(rule, pointer.address, pointer.footprint, pointer.element, pointer.is_const);
    }
    case Kind::Bool: return out_.add_bool(rule, is_true(object));
    case Kind::Integer: return read_integer(rule, owned(PyNumber_Index(object)).ptr());
    case Kind::Real: return out_.add_real(rule, to_double(object));
    case Kind::Constant:
    case Kind::Constexpr: return read_constant(object);
    case Kind::Tuple:
    case Kind::NamedTuple: return read_members(&rule, info, object);
    case Kind::Descriptor: return read_descriptor(rule, object);
    case Kind::Convertible: {
      const Nesting nesting;
      temporaries_.push_back(nb::handle(object).attr("__tilec_argument__")());
      return read(rule, temporaries_.back().ptr());
    }
    case Kind::Unknown: break;
  }
  raise_error("ArgumentError", fmt::format("argument `{}` is a {}, which is not a number, a tensor or a tuple\n"
                                           "  help: to pass it at compile time, annotate the parameter as tl.constexpr",
                                           rule.name, Py_TYPE(object)->tp_name));
}

void ArgumentReader::read_constant(PyObject* object) {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow == 0 ? out_.add_constant(number) : out_.add_object(id_of(object));
  }
  if (PyBool_Check(object)) return out_.add_constant(object == Py_True);
  if (object == Py_None) return out_.add_none();
  if (PyFloat_CheckExact(object)) return out_.add_constant(PyFloat_AS_DOUBLE(object));

  const TypeInfo& info = info_of(object);
  if (info.kind == Kind::Constexpr) return read_constant(attribute(object, names.value).ptr());
  if (info.kind == Kind::Tuple || info.kind == Kind::NamedTuple) return read_members(nullptr, info, object);
  if (info.kind == Kind::Bool) return out_.add_constant(is_true(object));
  if (info.kind == Kind::Real) return out_.add_constant(to_double(object));
  // A subclass of int, such as an enumeration's member, keeps its identity.
  if (info.kind == Kind::Integer && !PyLong_Check(object)) return read_constant(owned(PyNumber_Index(object)).ptr());
  out_.add_object(id_of(object));
}

void ArgumentReader::read_integer(const ParameterRule& rule, PyObject* integer) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return out_.add_integer(rule, number);
  const uint64_t large = PyLong_AsUnsignedLongLong(integer);
  if (PyErr_Occurred() != nullptr) {
    PyErr_Format(PyExc_OverflowError, "argument `%s` does not fit in 64 bits", rule.name.c_str());
    throw nb::python_error();
  }
  out_.add_large_integer(rule, large);
}

ArgumentReader::Pointer ArgumentReader::read_pointer(const ParameterRule& rule, const TypeInfo& info,
                                                     PyObject* object) {
  Pointer pointer;
  bool is_on_this_gpu = false;
  if (TorchTensors::Facts facts; info.torch && info.torch->read(object, facts)) {
    pointer = {reinterpret_cast<uint64_t>(facts.address), element_of(rule, torch_dtype(object, facts.dtype))};
    pointer.footprint = info.torch->footprint(object, pointer.address, (frontend::bit_width(pointer.element) + 7) / 8);
    is_on_this_gpu = gpu_ != nullptr && facts.gpu == gpu_->ordinal;
  } else if (info.kind == Kind::Array) {
    const nb::object& array = temporaries_.emplace_back(helper("memory.arrays", "array_of")(nb::handle(object)));
    pointer = {to_address(array.attr("address")), element_of(rule, dtype_info(array.attr("dtype"))),
               nb::cast<bool>(array.attr("read_only")), footprint_of(object)};
    if (const uint64_t stream = to_address(array.attr("stream")))
      array_streams_.push_back(reinterpret_cast<cuda::Stream>(stream));
  } else {
    pointer.address = to_address(owned(PyObject_CallMethodNoArgs(object, names.data_ptr)));
    pointer.element = element_of(rule, dtype_info(attribute(object, names.dtype)));
    if (pointer.address != 0) pointer.footprint = footprint_of(object);
  }

  if (gpu_ != nullptr && !is_on_this_gpu && pointer.address != 0 && !cuda::to_device_address(pointer.address)) {
    const nb::str place(helper("memory.kinds", "describe_place")(nb::handle(object)));
    throw LaunchError(
        fmt::format("argument `{}` is {}, and this launch is on GPU {}", rule.name, place.c_str(), gpu_->ordinal))
        .with_help("move it to that GPU, or select its own device; `tilec run --device cpu` runs kernels on the CPU");
  }
  if (keep_objects_) tensors_.emplace_back(out_.values().size(), nb::borrow(object));
  return pointer;
}

void ArgumentReader::read_descriptor(const ParameterRule& rule, PyObject* descriptor) {
  const nb::object base = attribute(descriptor, names.base);
  const Pointer pointer = read_pointer(rule, info_of(base.ptr()), base.ptr());
  out_.add_descriptor(rule, DescriptorFields(descriptor).over(pointer.address, pointer.element), pointer.footprint);
}

void ArgumentReader::read_members(const ParameterRule* rule, const TypeInfo& info, PyObject* sequence) {
  const Nesting nesting;
  const nb::object members = owned(PySequence_Tuple(sequence));
  const Py_ssize_t size = PyTuple_GET_SIZE(members.ptr());
  out_.add_tuple(size, info.kind == Kind::NamedTuple ? id_of(reinterpret_cast<PyObject*>(Py_TYPE(sequence))) : 0);
  for (Py_ssize_t i = 0; i < size; ++i) {
    PyObject* member = PyTuple_GET_ITEM(members.ptr(), i);
    if (rule == nullptr) {
      read_constant(member);
    } else {
      read(std::ssize(rule->members) == size ? rule->members[i] : *rule, member);
    }
  }
}

nb::list ArgumentReader::objects() const {
  nb::list objects;
  for (size_t i = 0; i < out_.values().size(); ++i) objects.append(nb::none());
  for (const auto& [index, tensor] : tensors_) objects[index] = tensor;
  return objects;
}

nb::handle constant_with_id(uint32_t id) { return immortal<Constants>().objects.at(id); }

void ArgumentReader::validate_descriptor(nb::handle descriptor) {
  static const ParameterRule kRule{.name = "base"};
  const nb::object base = attribute(descriptor, names.base);
  runtime::Specialization unused;
  ArgumentReader reader(unused, nullptr, false);
  const Pointer pointer = reader.read_pointer(kRule, info_of(base.ptr()), base.ptr());
  runtime::validate(DescriptorFields(descriptor).over(pointer.address, pointer.element), "");
}

PyObject* ArgumentReader::dtype_text_of(PyObject* argument) {
  if (PyLong_CheckExact(argument) || PyFloat_CheckExact(argument) || PyBool_Check(argument) || argument == Py_None) {
    return nullptr;
  }
  const TypeInfo& info = info_of(argument);
  if (TorchTensors::Facts facts; info.torch && info.torch->read(argument, facts)) {
    return torch_dtype(argument, facts.dtype).text;
  }
  const nb::object dtype = nb::getattr(argument, names.dtype, nb::handle());
  return dtype.is_valid() ? dtype_info(dtype).text : nullptr;
}

}  // namespace tilec::python
