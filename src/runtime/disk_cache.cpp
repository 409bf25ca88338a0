#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>

#include "runtime/cache_folder.h"
#include "runtime/files.h"
#include "support/error.h"

namespace tilec::runtime {
namespace {

constexpr std::string_view kFormat = "tilec cache entry, version 2\n";
constexpr std::string_view kToolsLabel = "\ntools:\n";
constexpr size_t kToolDigits = 4;

std::string index_in(const std::string& folder) { return folder + '/' + kCacheIndex; }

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

void warn_once(const std::string& root, int error) {
  static std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  std::fprintf(stderr, "tilec: warning: cannot write to the cache in %s (%s), so new kernels are kept only in memory\n",
               root.c_str(), std::strerror(error));
}

bool is_first_write_to(const std::string& root) {
  static std::mutex mutex;
  static auto& written = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  return written.insert(root).second;
}

}  // namespace

CacheEntry::CacheEntry(const Settings& settings, const std::string& name, std::string key, std::string tools)
    : root_(settings.cache_folder),
      stem_(file_stem(name)),
      key_(std::move(key)),
      tools_(std::move(tools)),
      id_(fmt::format("{}-{:012x}{:04x}", stem_, checksum(key_) >> 16, checksum(tools_) & 0xFFFF)),
      limit_(settings.cache_limit),
      always_compile_(settings.always_compile),
      required_(settings.require_cache) {}

std::string CacheEntry::portable_id() const { return id_.substr(0, id_.size() - kToolDigits); }

/// The index, up to where the tools are listed.
std::string CacheEntry::index_of(const Files& files) const {
  std::string index(kFormat);
  for (const auto& [extension, bytes] : files) {
    index += fmt::format("{} {} {:016x}\n", extension, bytes.size(), checksum(bytes));
  }
  return index + '\n' + key_ + std::string(kToolsLabel);
}

std::optional<Files> CacheEntry::read(const std::string& folder) const {
  const std::optional<std::string> index = root_.empty() ? std::nullopt : read_file(index_in(folder));
  if (!index || !index->starts_with(kFormat)) return std::nullopt;
  Files files;
  for (size_t at = kFormat.size(); at < index->size() && (*index)[at] != '\n';) {
    const size_t end = index->find('\n', at);
    if (end == std::string::npos) return std::nullopt;
    const std::string extension = index->substr(at, index->find(' ', at) - at);
    std::optional<std::string> bytes = read_file(fmt::format("{}/{}.{}", folder, stem_, extension));
    if (!bytes) return std::nullopt;
    files.emplace(extension, std::move(*bytes));
    at = end + 1;
  }
  const std::string expected = index_of(files);
  if (files.empty() || !(required_ ? index->starts_with(expected) : *index == expected + tools_)) return std::nullopt;
  return files;
}

bool CacheEntry::exists() const {
  std::error_code ignored;
  return !always_compile_ && !root_.empty() && std::filesystem::exists(folder(), ignored);
}

std::optional<Files> CacheEntry::load() const {
  std::optional<Files> files = always_compile_ && !required_ ? std::nullopt : read(folder());
  if (files && !required_ && !is_read_only(root_)) utimensat(AT_FDCWD, index_in(folder()).c_str(), nullptr, 0);
  if (!files && required_) {
    for (const std::string& name : cache_names(root_, portable_id())) {
      if (std::optional<Files> other = read(root_ + '/' + name)) return other;
    }
    throw LaunchError(fmt::format("{} is not in the cache, and TILEC_REQUIRE_CACHE forbids making it now", stem_))
        .with_note(fmt::format("its key is {}, and the cache is {}", id_, root_))
        .with_note(key_.substr(0, key_.find('\n')))
        .with_help("fill the cache by running the same launch, with this build of tilec, where that is not set");
  }
  return files;
}

bool CacheEntry::write_to(const std::string& folder, const Files& files) const {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  errno = error.value();
  if (error) return false;
  for (const auto& [extension, bytes] : files) {
    if (!write_file(fmt::format("{}/{}.{}", folder, stem_, extension), bytes)) return false;
  }
  return write_file(index_in(folder), index_of(files) + tools_);
}

bool CacheEntry::publish(const std::string& draft, bool replace) const {
  if (std::rename(draft.c_str(), folder().c_str()) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) return false;
  if (!replace && read(folder())) return true;  // Another process was first.
  discard(root_, folder());
  return std::rename(draft.c_str(), folder().c_str()) == 0 || errno == ENOTEMPTY || errno == EEXIST;
}

/// Measuring a large cache is slow, and short-lived processes share it, so none can count what has been added. Instead
/// each write measures it by chance, about once for every 1/64 of the limit that is written, and leaves 1/8 free.
void CacheEntry::tidy(const Files& added) const {
  if (is_first_write_to(root_)) discard_dead_drafts(root_);
  if (limit_ == 0) return;
  uint64_t bytes = key_.size();
  for (const auto& [extension, contents] : added) bytes += contents.size();
  if (checksum(id_) % (limit_ / 64 + 1) >= bytes) return;
  discard_dead_drafts(root_);
  evict_down_to(root_, limit_ - limit_ / 8);
}

bool CacheEntry::store(const Files& files, bool replace) const {
  if (root_.empty() || required_) return false;
  // Nothing is flushed to the disk: after a power cut, the checksums make a partial entry a miss.
  int error = is_read_only(root_) ? EACCES : ENOENT;
  // ENOENT means that another process took the draft for a dead one, or cleared the cache.
  for (int attempt = 0; attempt < 3 && error == ENOENT; ++attempt) {
    const std::string draft = new_draft(root_);
    error = write_to(draft, files) && publish(draft, replace || always_compile_) ? 0 : errno;
    discard(root_, draft);
  }
  if (error != 0) {
    warn_once(root_, error);
    return false;
  }
  tidy(files);
  return true;
}

}  // namespace tilec::runtime
