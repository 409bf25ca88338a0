#include "runtime/files.h"

#include <cstring>
#include <filesystem>
#include <fstream>

namespace tilec::runtime {

std::optional<std::string> read_file(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return std::nullopt;
  return bytes;
}

bool write_file(const std::string& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), std::ssize(bytes));
  file.close();
  return file.good();
}

uint64_t checksum(std::string_view bytes) {
  // Each step is a bijection of the state, so damage within one word always shows.
  const auto mix = [](uint64_t state) {
    state = (state ^ state >> 32) * 0x9E3779B97F4A7C15;
    return (state ^ state >> 29) * 0xBF58476D1CE4E5B9;
  };
  uint64_t state = mix(bytes.size() + 1);
  for (size_t at = 0; at < bytes.size(); at += 8) {
    uint64_t word = 0;
    if (bytes.size() - at >= 8) {
      std::memcpy(&word, &bytes[at], 8);
    } else {
      std::memcpy(&word, &bytes[at], bytes.size() - at);
    }
    state = mix(state ^ word);
  }
  return state ^ state >> 32;
}

}  // namespace tilec::runtime
