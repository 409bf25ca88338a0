#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/executor.h"
#include "ir/text.h"

namespace tilec::cpu {

/// Launches IR text on vectors and integers.
class TextLaunch {
 public:
  explicit TextLaunch(std::string_view text) : kernel_(ir::parse(text)) {
    launch.warn = [this](std::string_view report) { warnings.emplace_back(report); };
    launch.print = [this](std::string_view lines) { printed += lines; };
  }

  template <class... Arguments>
  void run(int programs, Arguments&&... arguments) {
    arguments_.clear();
    storages_.clear();
    (add(arguments), ...);
    launch.grid = {programs, 1, 1};
    launch.arguments = arguments_;
    launch.storages = storages_;
    kernel_.launch(launch);
  }

  Launch launch;
  std::vector<std::string> warnings;
  std::string printed;

 private:
  void add(int64_t number) { arguments_.push_back(number); }
  template <class T>
  void add(std::vector<T>& elements) {
    arguments_.push_back(reinterpret_cast<uint64_t>(elements.data()));
    storages_.push_back({arguments_.back(), elements.size() * sizeof(T)});
  }

  Kernel kernel_;
  std::vector<uint64_t> arguments_;
  std::vector<Storage> storages_;
};

}  // namespace tilec::cpu
