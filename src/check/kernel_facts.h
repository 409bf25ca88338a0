#pragma once

#include <cstdint>
#include <vector>

#include "analysis/aliasing.h"
#include "ir/function.h"

namespace tilec::check {

/// How an address will read the result of a 32-bit operation, which decides what counts as wrapping.
enum class WrapWatch : uint8_t { None, Signed, Unsigned };

/// Whether a wrap in an operand still shows in the result. Masks, remainders and right shifts hide it, as in a hash.
bool passes_wraps(const ir::Op& op);

/// What the checks need to know about a kernel, whatever its arguments.
class KernelFacts {
 public:
  explicit KernelFacts(const ir::Function& function);

  /// None unless `op` can wrap at 32 bits and the wrap can reach an address.
  WrapWatch wrap_watch(const ir::Op& op) const { return wrap_watches_[op.id]; }
  /// Whether `value` is an integer or pointer from which an address is computed.
  bool feeds_address(ir::Value value) const { return feeds_address_[value.id]; }

  /// Every load, store and atomic, in the order of the source.
  const std::vector<const ir::Op*>& accesses() const { return accesses_; }
  /// One bit for each pointer parameter that `access` may go through.
  uint64_t roots(const ir::Op& access) const { return aliasing_.roots(access); }
  /// The bit of a pointer parameter in roots().
  uint64_t root_of(int parameter) const { return parameter_roots_[parameter]; }

  /// Whether `access` orders what its program does next after other programs' releases, and the reverse.
  bool acquires(const ir::Op& access) const;
  bool releases(const ir::Op& access) const;
  bool has_inline_acquire() const { return has_inline_acquire_; }
  /// The inline PTX that reads or writes global memory. Its accesses take no part in races.
  const std::vector<const ir::Op*>& inline_accesses() const { return inline_accesses_; }

 private:
  void trace_addresses(const ir::Function& function);
  bool has_semantics(const ir::Op& access, ir::Semantics wanted) const;

  analysis::Aliasing aliasing_;
  std::vector<WrapWatch> wrap_watches_;
  std::vector<bool> feeds_address_;
  std::vector<bool> is_used_;
  std::vector<const ir::Op*> accesses_;
  std::vector<const ir::Op*> inline_accesses_;
  std::vector<uint64_t> parameter_roots_;
  bool has_while_ = false;
  bool has_fence_ = false;
  bool has_acquire_ = false;
  bool has_inline_acquire_ = false;
};

}  // namespace tilec::check
