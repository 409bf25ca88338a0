#include "runtime/cache_folder.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>

namespace tilec::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftPrefix = ".tilec-draft-";

/// Empty if the folder cannot be read, as when another process has just removed it.
std::vector<fs::path> contents_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator(); at.increment(error)) {
    paths.push_back(at->path());
  }
  return paths;
}

struct Stored {
  std::string folder;
  bool is_draft = false;
  fs::file_time_type last_use;
  int64_t bytes = 0;
};

/// The entries and the drafts.
std::vector<Stored> inventory(const std::string& root) {
  std::vector<Stored> all;
  for (const fs::path& folder : contents_of(root)) {
    std::error_code error;
    Stored stored{folder, folder.filename().native().starts_with(kDraftPrefix),
                  fs::last_write_time(folder / kCacheIndex, error)};
    if (error && !stored.is_draft) continue;
    for (const fs::path& file : contents_of(folder)) {
      if (const uintmax_t size = fs::file_size(file, error); !error) stored.bytes += static_cast<int64_t>(size);
    }
    all.push_back(std::move(stored));
  }
  return all;
}

void add(CacheUsage& usage, const Stored& stored) {
  usage.entries += stored.is_draft ? 0 : 1;
  usage.bytes += stored.bytes;
}

}  // namespace

std::vector<std::string> cache_names(const std::string& root, const std::string& prefix) {
  std::vector<std::string> names;
  for (const fs::path& path : contents_of(root)) {
    if (std::string name = path.filename(); name.starts_with(prefix)) names.push_back(std::move(name));
  }
  return names;
}

std::string new_draft(const std::string& root) {
  static std::atomic<unsigned> count = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return fmt::format("{}/{}{}-{}-{:x}", root, kDraftPrefix, getpid(), count++, now);
}

bool discard(const std::string& root, const std::string& folder) {
  const std::string aside = new_draft(root);
  std::error_code error;
  fs::rename(folder, aside, error);
  if (error) return false;
  fs::remove_all(aside, error);
  return true;
}

bool is_read_only(const std::string& root) {
  constexpr fs::perms kWriters = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  std::error_code ignored;
  return (fs::status(root, ignored).permissions() & kWriters) == fs::perms::none;
}

void discard_dead_drafts(const std::string& root) {
  // A process's number may be another's by now, or belong to another machine. A writer that loses its draft to such a
  // mistake starts again.
  constexpr std::chrono::minutes kLongestWrite{10};
  for (const std::string& name : cache_names(root, std::string(kDraftPrefix))) {
    const std::string folder = root + '/' + name;
    const int writer = std::atoi(name.c_str() + kDraftPrefix.size());
    const bool is_gone = writer > 0 && kill(writer, 0) != 0 && errno == ESRCH;
    std::error_code error;
    const fs::file_time_type written = fs::last_write_time(folder, error);
    if (!error && (is_gone || written < fs::file_time_type::clock::now() - kLongestWrite)) discard(root, folder);
  }
}

void evict_down_to(const std::string& root, int64_t bytes) {
  std::vector<Stored> entries = inventory(root);
  std::erase_if(entries, [](const Stored& stored) { return stored.is_draft; });
  std::ranges::sort(entries, std::greater(), &Stored::last_use);
  for (const Stored& entry : entries) {
    // The latest stays whatever its size, since its writer is about to use it.
    if ((bytes -= entry.bytes) < 0 && &entry != &entries.front()) discard(root, entry.folder);
  }
}

CacheUsage cache_usage(const std::string& root) {
  CacheUsage usage;
  for (const Stored& stored : inventory(root)) add(usage, stored);
  return usage;
}

CacheUsage clear_cache(const std::string& root) {
  CacheUsage usage;
  for (const Stored& stored : inventory(root)) {
    if (discard(root, stored.folder)) add(usage, stored);
  }
  return usage;
}

}  // namespace tilec::runtime
