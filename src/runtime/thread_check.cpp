#include "runtime/thread_check.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace tilec::runtime {
namespace {

class Snapshot {
 public:
  explicit Snapshot(std::span<const cpu::Storage> storages) {
    for (const cpu::Storage& storage : storages) {
      char* const bytes = reinterpret_cast<char*>(storage.address);
      saved_.emplace_back(bytes, std::string(bytes, storage.bytes));
    }
  }

  void restore() const {
    for (const auto& [bytes, content] : saved_) {
      // A storage that the kernel only reads may be mapped read-only.
      if (std::string_view(bytes, content.size()) != content) std::ranges::copy(content, bytes);
    }
  }

 private:
  std::vector<std::pair<char*, std::string>> saved_;
};

std::vector<sim::MemoryRange> never_written(const Executable& executable, const cpu::Launch& launch) {
  std::vector<sim::MemoryRange> ranges;
  const std::vector<size_t> written = executable.written_parameters();
  for (const cpu::Storage& storage : launch.storages) {
    const auto is_in = [&](size_t i) {
      return i < launch.arguments.size() && launch.arguments[i] - storage.address < storage.bytes;
    };
    if (std::ranges::none_of(written, is_in)) ranges.push_back({storage.address, storage.bytes});
  }
  return ranges;
}

ThreadCheck run(Executable& executable, const cpu::Launch& launch, Footprints footprints, bool zeroes_shared_memory) {
  ThreadCheck result;
  try {
    executable.simulate(launch, footprints, [&](sim::Launch& simulated) {
      simulated.on_race = [&](const sim::Fault& race) { result.faults.push_back(race); };
      simulated.never_written = never_written(executable, launch);
      simulated.threads = 1;
      simulated.zeroes_shared_memory = zeroes_shared_memory;
    });
    result.is_finished = true;
  } catch (const sim::Fault& fault) {
    result.faults.push_back(fault);
  }
  return result;
}

}  // namespace

ThreadCheck check_threads(Executable& executable, const cpu::Launch& launch, Footprints footprints) {
  const Snapshot before(launch.storages);
  ThreadCheck result = run(executable, launch, footprints, false);
  if (!result.is_finished && result.faults.back().kind() == sim::FaultKind::Uninitialized) {
    // A read that lacks a barrier may simply have come before the write. Only a run that gets that far can tell.
    before.restore();
    const sim::Fault symptom = result.faults.back();
    result = run(executable, launch, footprints, true);
    if (result.faults.empty() || result.faults.back().kind() == sim::FaultKind::OutOfBounds) {
      result.faults.insert(result.faults.begin(), symptom);
    }
  }
  return result;
}

}  // namespace tilec::runtime
