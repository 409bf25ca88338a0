#include "cpu/host.h"

#include <algorithm>
#include <cstdio>

namespace tilec::cpu {

MemoryMap::MemoryMap(std::vector<Storage> storages) {
  std::ranges::sort(storages, {}, &Storage::address);
  for (const Storage& storage : storages) {
    if (storage.bytes == 0 || storage.address == 0) continue;
    if (storages_.empty() || storage.address - storages_.back().address >= storages_.back().bytes) {
      storages_.push_back(storage);
    } else {
      Storage& last = storages_.back();
      last.bytes = std::max(last.bytes, storage.address - last.address + storage.bytes);
    }
  }
}

const Storage* MemoryMap::find(uint64_t address) const {
  auto found = std::ranges::upper_bound(storages_, address, {}, &Storage::address);
  if (found == storages_.begin()) return nullptr;
  --found;
  return address - found->address < found->bytes ? &*found : nullptr;
}

bool MemoryMap::holds(uint64_t begin, uint64_t end) const {
  const Storage* storage = find(begin);
  return storage != nullptr && end >= begin && end - storage->address <= storage->bytes;
}

Host::Host(const Launch& launch)
    : launch_(launch), argument_memory_({launch.storages.begin(), launch.storages.end()}) {}

const MemoryMap& Host::all_memory() {
  if (asked_.load(std::memory_order_acquire) || !launch_.more_storages) return memory();
  const std::lock_guard lock(callback_mutex_);
  if (!asked_.load(std::memory_order_relaxed)) {
    std::vector<Storage> storages = launch_.more_storages();
    storages.insert(storages.end(), launch_.storages.begin(), launch_.storages.end());
    all_memory_ = MemoryMap(std::move(storages));
    asked_.store(true, std::memory_order_release);
  }
  return all_memory_;
}

const Storage* Host::find_storage(uint64_t address) {
  const Storage* storage = memory().find(address);
  return storage != nullptr ? storage : all_memory().find(address);
}

void Host::print(std::string_view lines) {
  const std::lock_guard lock(callback_mutex_);
  if (launch_.print) return launch_.print(lines);
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
}

void Host::warn(std::string_view report) {
  const std::lock_guard lock(callback_mutex_);
  if (launch_.warn) return launch_.warn(report);
  std::fwrite(report.data(), 1, report.size(), stderr);
  std::fputc('\n', stderr);
}

void Host::poll() {
  if (!launch_.poll) return;
  const std::lock_guard lock(callback_mutex_);
  launch_.poll();
}

}  // namespace tilec::cpu
