#pragma once

// Whole-file input and output. Failure is an answer, not an exception, since a cache must shrug it off.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilec::runtime {

std::optional<std::string> read_file(const std::string& path);
/// False, with `errno` set, unless all of `bytes` were written.
bool write_file(const std::string& path, std::string_view bytes);
/// Makes the folder and its parents. False, with `errno` set, if it is not there afterwards.
bool make_folders(const std::string& path);
/// The names in a folder, without "." and "..". Empty if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);
/// Removes a folder that holds only files.
bool remove_flat_folder(const std::string& path);

/// A 64-bit hash that is the same on every machine. It tells files apart and finds damage; it does not resist attack.
uint64_t checksum(std::string_view bytes);

}  // namespace tilec::runtime
