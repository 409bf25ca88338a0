#include "runtime/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace tilec::runtime {
namespace {

/// Repeats a read or a write until `size` bytes have moved. False if it fails or ends early.
template <class Transfer>
bool transfer_all(size_t size, const Transfer& transfer) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = transfer(done);
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

}  // namespace

std::optional<std::string> read_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  struct stat status {};
  const bool is_file = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  std::string bytes(is_file ? status.st_size : 0, '\0');
  const bool complete =
      is_file && transfer_all(bytes.size(), [&](size_t done) { return read(file, &bytes[done], bytes.size() - done); });
  close(file);
  if (!complete) return std::nullopt;
  return bytes;
}

bool write_file(const std::string& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return false;
  const bool complete =
      transfer_all(bytes.size(), [&](size_t done) { return write(file, &bytes[done], bytes.size() - done); });
  return close(file) == 0 && complete;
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
