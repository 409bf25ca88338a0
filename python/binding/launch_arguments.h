#pragma once

#include <cstdint>
#include <vector>

#include "binding/launch_support.h"
#include "runtime/specialization.h"

namespace tilec::python {

/// Reads a launch's Python arguments into a Specialization.
///
/// What an object is depends on its type, which `tilec.memory.kinds.kind_of` is asked about once.
class ArgumentReader {
 public:
  /// With a `gpu`, every pointer must be one that it can reach. With `keep_objects`, see `objects`.
  ArgumentReader(runtime::Specialization& out, const cuda::Device* gpu, bool keep_objects)
      : out_(out), gpu_(gpu), keep_objects_(keep_objects) {}

  /// Throws TypeError for an object that cannot be an argument.
  void read(const runtime::ParameterRule& rule, PyObject* object);
  void read_constant(PyObject* object);

  /// For each value, the tensor that it points into, or None.
  nb::list objects() const;

  /// The streams that CUDA arrays said their data is ordered on.
  const std::vector<cuda::Stream>& array_streams() const { return array_streams_; }

  /// Checks a TensorDescriptor's base, shape, strides and padding.
  static void validate_descriptor(nb::handle descriptor);

  /// `str(argument.dtype)`, borrowed, or null for an argument with no dtype: the part of a tuning key that each
  /// argument gives.
  static PyObject* dtype_text_of(PyObject* argument);

 private:
  struct Pointer {
    uint64_t address = 0;
    frontend::DType element = frontend::DType::Void;
    bool is_const = false;
    runtime::Footprint footprint = runtime::Footprint::unknown();
  };
  struct TypeInfo;

  static const TypeInfo& info_of(PyObject* object);
  void read_integer(const runtime::ParameterRule& rule, PyObject* integer);
  Pointer read_pointer(const runtime::ParameterRule& rule, const TypeInfo& info, PyObject* object);
  void read_descriptor(const runtime::ParameterRule& rule, PyObject* descriptor);
  void read_members(const runtime::ParameterRule* rule, const TypeInfo& info, PyObject* sequence);

  runtime::Specialization& out_;
  const cuda::Device* gpu_;
  bool keep_objects_;
  std::vector<cuda::Stream> array_streams_;
  /// The tensors by the index of their value. Objects that were made while reading must also outlive the launch.
  std::vector<std::pair<size_t, nb::object>> tensors_;
  std::vector<nb::object> temporaries_;
};

/// The constant behind an id that `read_constant` put in a key.
nb::handle constant_with_id(uint32_t id);

}  // namespace tilec::python
