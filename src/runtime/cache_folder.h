#pragma once

// The upkeep of the disk cache's folder as a whole. Any number of processes may do it at once, beside others that read
// and write: whatever goes is first renamed, so that nobody sees half of it.

#include <cstdint>
#include <string>
#include <vector>

namespace tilec::runtime {

/// The file that makes a folder an entry. Its time of modification is that of the entry's last use.
inline constexpr const char* kCacheIndex = "tilec.index";

/// The names in the cache's folder that start with `prefix`.
std::vector<std::string> cache_names(const std::string& root, const std::string& prefix);

/// A path for an unfinished entry, which no other thread, process or machine is using.
std::string new_draft(const std::string& root);

/// Removes an entry or a draft, and says whether this call did.
bool discard(const std::string& root, const std::string& folder);

/// Whether the folder's mode lets nobody write, which even the superuser should respect.
bool is_read_only(const std::string& root);

/// Removes the drafts that killed writers left.
void discard_dead_drafts(const std::string& root);

/// If the entries take more than `bytes`, removes the least recently used until they do not.
void evict_down_to(const std::string& root, int64_t bytes);

struct CacheUsage {
  int64_t entries = 0;
  int64_t bytes = 0;
};

CacheUsage cache_usage(const std::string& root);

/// Removes every entry and unfinished write, and nothing else that the folder holds. Gives what it removed.
CacheUsage clear_cache(const std::string& root);

}  // namespace tilec::runtime
