#include "cpu/buffer.h"

#include <algorithm>
#include <bit>

namespace tilec::cpu {

BufferPool::~BufferPool() {
  for (Buffer::Header* header : free_lists_) {
    while (header != nullptr) delete[] std::exchange(header, header->next);
  }
}

Buffer BufferPool::allocate(size_t bytes) {
  const size_t capacity = std::bit_ceil(std::max(bytes, sizeof(Buffer::Header)));
  Buffer::Header*& free_list = free_lists_[std::countr_zero(capacity)];
  Buffer::Header* header = free_list;
  if (header != nullptr) {
    free_list = header->next;
  } else {
    header = new Buffer::Header[1 + capacity / sizeof(Buffer::Header)];
    header->free_list = &free_list;
  }
  header->references = 1;
  return Buffer(header);
}

}  // namespace tilec::cpu
