#pragma once

// From the C interface's arguments to the runtime's.

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "cpu/executor.h"
#include "frontend/value.h"
#include "runtime/specialization.h"
#include "tilec/c_api.h"

namespace tilec::api {

/// A kind beyond the public ones, for a constant that came from a file. `as.integer` is its id in a Constants.
inline constexpr auto kStoredConstant = static_cast<tilec_kind>(TILEC_TUPLE + 1);

/// Numbers the compile-time values that do not fit in a key by themselves. Safe to use from many threads.
class Constants {
 public:
  uint32_t id_of(const frontend::Value& value);
  frontend::Value value_of(uint32_t id) const;

  /// An argument that stands for `value` and refers to no memory.
  tilec_argument to_argument(const frontend::Value& value);
  /// A tensor gives its pointer type, which is what heuristics get.
  frontend::Value to_value(const tilec_argument& argument) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::pair<std::string, frontend::Value>> known_{1};
};

/// The memory behind a tensor argument.
struct Region {
  uint64_t address = 0;
  frontend::DType element = frontend::DType::Void;
  uint64_t start = 0;  ///< Below `address` if strides are negative.
  uint64_t bytes = TILEC_UNKNOWN_SIZE;
  bool is_dense = true;  ///< Whether every one of those bytes belongs to the tensor.
  enum class Side : uint8_t { Unknown, Host, Gpu } side = Side::Unknown;

  runtime::Footprint footprint() const {
    return bytes == TILEC_UNKNOWN_SIZE ? runtime::Footprint::unknown() : runtime::Footprint::of_storage(start, bytes);
  }
};

bool is_tensor(const tilec_argument& argument);
/// Needs `is_tensor`. Throws LaunchError, naming the argument, for a dtype that kernels lack.
Region region_of(const tilec_argument& argument, const std::string& name);

/// Adds a launch's arguments to a Specialization, and checks that their memory is where the launch is.
class ArgumentReader {
 public:
  ArgumentReader(runtime::Specialization& out, Constants& constants, bool on_gpu)
      : out_(out), constants_(constants), on_gpu_(on_gpu) {}

  void read(const runtime::ParameterRule& rule, const tilec_argument& argument, int depth = 0);

  /// Only for a launch on the CPU.
  const std::vector<cpu::Storage>& storages() const { return storages_; }

 private:
  Region place(const runtime::ParameterRule& rule, const tilec_argument& argument);
  void read_descriptor(const runtime::ParameterRule& rule, const tilec_argument& argument);

  runtime::Specialization& out_;
  Constants& constants_;
  bool on_gpu_;
  std::vector<cpu::Storage> storages_;
};

}  // namespace tilec::api
