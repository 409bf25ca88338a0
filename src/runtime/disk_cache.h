#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "runtime/settings.h"

namespace tilec::runtime {

/// The files of a cache entry, by their extension.
using Files = std::map<std::string, std::string>;

/// The place of one entry in the disk cache, which any number of processes may share.
///
/// An entry is a folder `NAME-HASH` that appears by an atomic rename. It holds `NAME.EXTENSION` for each file, and an
/// index with the format's version, each file's size and checksum, and the whole key. So an entry that is damaged,
/// from another version or for a colliding key is only a miss.
class CacheEntry {
 public:
  /// `key` must hold everything that the files' meaning depends on, and `tools` the versions of the outside programs
  /// that make them. A required cache has come from a machine with other tools, so there an entry made by any will do.
  CacheEntry(const Settings& settings, const std::string& name, std::string key, std::string tools = {});

  /// Nothing on a miss. If the settings require the cache, a miss throws LaunchError, naming the entry and its key.
  std::optional<Files> load() const;

  /// A quick test, which a damaged entry passes too.
  bool exists() const;

  /// Writes the entry, keeps the cache within its limit, and says whether the entry is there now. It never throws: if
  /// the disk is full or read-only, it warns once for each process. With `replace`, it writes over a sound entry too.
  bool store(const Files& files, bool replace = false) const;

  /// The folder's name, and its path.
  const std::string& id() const { return id_; }
  std::string folder() const { return root_ + '/' + id_; }
  /// The part of `id` that does not depend on the tools.
  std::string portable_id() const;
  /// The name that the entry's files have before their extension.
  const std::string& stem() const { return stem_; }

 private:
  std::optional<Files> read(const std::string& folder) const;
  std::string index_of(const Files& files) const;
  bool write_to(const std::string& folder, const Files& files) const;
  bool publish(const std::string& draft, bool replace) const;
  void tidy(const Files& added) const;

  std::string root_;
  std::string stem_;
  std::string key_;
  std::string tools_;
  std::string id_;
  int64_t limit_;
  bool always_compile_;
  bool required_;
};

}  // namespace tilec::runtime
