#include "runtime/disk_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "runtime/files.h"
#include "support/error.h"

namespace tilec::runtime {
namespace {

constexpr std::string_view kFormat = "tilec cache entry, version 1\n";
constexpr const char* kIndex = "/tilec.index";
constexpr std::string_view kDraftPrefix = ".tilec-draft-";

/// A name that is safe and short enough for a file.
std::string file_stem(const std::string& name) {
  constexpr size_t kMaxBytes = 120;
  std::string stem = name.substr(0, kMaxBytes);
  for (char& c : stem) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80 ? std::isalnum(byte) == 0 : name.size() > kMaxBytes) c = '_';
  }
  return stem;
}

/// A path that no other thread, process or machine is using.
std::string draft_in(const std::string& root) {
  static std::atomic<unsigned> count = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return fmt::format("{}/{}{}-{}-{:x}", root, kDraftPrefix, getpid(), count++, now);
}

void warn_once(const std::string& root, int error) {
  static std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  std::fprintf(stderr, "tilec: warning: cannot write to the cache in %s (%s), so new kernels are kept only in memory\n",
               root.c_str(), std::strerror(error));
}

CacheUsage visit_entries(const std::string& root, bool remove) {
  CacheUsage usage;
  for (const std::string& name : list_folder(root)) {
    const std::string folder = root + '/' + name;
    const bool is_draft = name.starts_with(kDraftPrefix);
    if (!is_draft && access((folder + kIndex).c_str(), F_OK) != 0) continue;
    int64_t bytes = 0;
    for (const std::string& file : list_folder(folder)) {
      if (struct stat status{}; stat((folder + '/' + file).c_str(), &status) == 0) bytes += status.st_size;
    }
    if (remove && !remove_flat_folder(folder)) continue;
    usage.entries += is_draft ? 0 : 1;
    usage.bytes += bytes;
  }
  return usage;
}

}  // namespace

CacheEntry::CacheEntry(const Settings& settings, const std::string& name, std::string key)
    : root_(settings.cache_folder),
      stem_(file_stem(name)),
      key_(std::move(key)),
      id_(fmt::format("{}-{:016x}", stem_, checksum(key_))),
      always_compile_(settings.always_compile),
      required_(settings.require_cache) {}

std::string CacheEntry::index_of(const Files& files) const {
  std::string index(kFormat);
  for (const auto& [extension, bytes] : files) {
    index += fmt::format("{} {} {:016x}\n", extension, bytes.size(), checksum(bytes));
  }
  return index + '\n' + key_;
}

std::optional<Files> CacheEntry::read() const {
  const std::optional<std::string> index = root_.empty() ? std::nullopt : read_file(folder() + kIndex);
  if (!index || !index->starts_with(kFormat)) return std::nullopt;
  Files files;
  for (size_t at = kFormat.size(); at < index->size() && (*index)[at] != '\n';) {
    const size_t end = index->find('\n', at);
    if (end == std::string::npos) return std::nullopt;
    const std::string extension = index->substr(at, index->find(' ', at) - at);
    std::optional<std::string> bytes = read_file(fmt::format("{}/{}.{}", folder(), stem_, extension));
    if (!bytes) return std::nullopt;
    files.emplace(extension, std::move(*bytes));
    at = end + 1;
  }
  if (files.empty() || *index != index_of(files)) return std::nullopt;
  return files;
}

std::optional<Files> CacheEntry::load() const {
  std::optional<Files> files = always_compile_ && !required_ ? std::nullopt : read();
  if (!files && required_) {
    throw LaunchError(fmt::format("{} is not in the cache, and TILEC_REQUIRE_CACHE forbids making it now", stem_))
        .with_note(fmt::format("its key is {}, and the cache is {}", id_, root_))
        .with_note(key_.substr(0, key_.find('\n')))
        .with_help("fill the cache by running the same launch, with this build of tilec, where that is not set");
  }
  return files;
}

bool CacheEntry::write_to(const std::string& folder, const Files& files) const {
  if (!make_folders(folder)) return false;
  for (const auto& [extension, bytes] : files) {
    if (!write_file(fmt::format("{}/{}.{}", folder, stem_, extension), bytes)) return false;
  }
  return write_file(folder + kIndex, index_of(files));
}

bool CacheEntry::publish(const std::string& draft) const {
  if (rename(draft.c_str(), folder().c_str()) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) return false;
  if (!always_compile_ && read()) return true;  // Another process was first.
  // What is there is damaged. Moving it aside first means that no reader sees it half removed.
  if (const std::string damaged = draft_in(root_); rename(folder().c_str(), damaged.c_str()) == 0) {
    remove_flat_folder(damaged);
  }
  return rename(draft.c_str(), folder().c_str()) == 0 || errno == ENOTEMPTY || errno == EEXIST;
}

bool CacheEntry::store(const Files& files) const {
  if (root_.empty()) return false;
  // Nothing is flushed to the disk: after a power cut, the checksums make a partial entry a miss.
  const std::string draft = draft_in(root_);
  const bool stored = write_to(draft, files) && publish(draft);
  if (!stored) warn_once(root_, errno);
  remove_flat_folder(draft);
  return stored;
}

CacheUsage cache_usage(const std::string& root) { return visit_entries(root, false); }

CacheUsage clear_cache(const std::string& root) { return visit_entries(root, true); }

}  // namespace tilec::runtime
