#pragma once

// Whole-file input and output. Failure is an answer, not an exception, since a cache must shrug it off.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tilec::runtime {

std::optional<std::string> read_file(const std::string& path);
/// False, with `errno` set, unless all of `bytes` were written.
bool write_file(const std::string& path, std::string_view bytes);

/// A 64-bit hash that is the same on every machine. It tells files apart and finds damage; it does not resist attack.
uint64_t checksum(std::string_view bytes);

}  // namespace tilec::runtime
