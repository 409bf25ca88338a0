#pragma once

// Triton's rules for which facts about a launch's arguments a kernel is compiled for. Python and C++ both use them.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/lower.h"
#include "runtime/footprint.h"
#include "runtime/inline_vector.h"
#include "support/bits.h"

namespace tilec::runtime {

/// What a kernel's definition says about one parameter.
struct ParameterRule {
  std::string name;
  bool is_constexpr = false;
  bool specialize = true;            ///< Off under `do_not_specialize`.
  bool specialize_alignment = true;  ///< Off under that or `do_not_specialize_on_alignment`.
  /// The annotation, which overrides the type that the argument would give. Void if there is none, and then only
  /// `is_const` counts.
  frontend::Type type;
  /// The type is that of a kernel that is compiled already. None is then a null pointer, and a number that it cannot
  /// hold takes its own type.
  bool is_pinned = false;
  std::vector<ParameterRule> members;  ///< For a pinned tuple.

  /// The rule by which what `argument` was compiled for keeps its type, and gains no fact that it lacked.
  ParameterRule pinned_to(const frontend::Argument& argument) const;
  bool is_annotated() const { return type.dtype != frontend::DType::Void; }
};

/// A host tensor descriptor, outermost axis first. Strides count elements.
struct DescriptorView {
  uint64_t address = 0;
  frontend::DType element = frontend::DType::Void;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;
  std::span<const int64_t> block_shape;
  ir::Padding padding = ir::Padding::Zero;
  bool rounds_to_tf32 = false;
};

/// Throws LaunchError, giving the value and the rule, unless the tensor can be read by the GPU's copy engine. The block
/// shape's sides are not looked at, because autotuning hooks fill them in later.
void validate(const DescriptorView& view, std::string_view name);

using Key = std::span<const uint64_t>;

/// Splits a launch's arguments, added in order, into a key that identifies the kernel to run and the values to pass it.
///
/// The key holds the types, the constants, and for each integer whether it is 1, a multiple of 16 and non-negative, and
/// for each pointer whether it is 16-byte aligned. The adders throw LaunchError for a value that the parameter's
/// annotation cannot hold.
class Specialization {
 public:
  enum class Tag : uint8_t { None, Bool, Integer, Real, Object, Tuple, Scalar, Descriptor };

  void add_none() { add(Tag::None); }
  void add_constant(bool truth) { add(Tag::Bool, truth ? 1 : 0); }
  void add_constant(int64_t number) {
    add(Tag::Integer);
    key_.push_back(number);
  }
  void add_constant(double number) {
    add(Tag::Real);
    key_.push_back(std::bit_cast<uint64_t>(number));
  }
  /// Any other constant, by a number that the caller gives to it and to all equal ones.
  void add_object(uint32_t id) { add(Tag::Object, id); }
  /// The members follow. `class_id` is 0, or the object that names the fields.
  void add_tuple(size_t size, uint32_t class_id = 0) { add(Tag::Tuple, size | uint64_t{class_id} << 24); }

  void add_bool(const ParameterRule& rule, bool truth) {
    if (rule.is_annotated()) return add_annotated(rule, truth ? 1 : 0, false);
    add_scalar(frontend::DType::Int1, 0, truth ? 1 : 0);
  }

  void add_integer(const ParameterRule& rule, int64_t number) {
    if (rule.is_annotated() && (!rule.is_pinned || holds(rule.type, number))) return add_annotated(rule, number, false);
    if (number == 1 && rule.specialize) return add_constant(number);
    const bool is_narrow = number == static_cast<int32_t>(number);
    add_scalar(is_narrow ? frontend::DType::Int32 : frontend::DType::Int64, integer_facts(rule, number), number);
  }

  /// An integer from 2^63 up.
  void add_large_integer(const ParameterRule& rule, uint64_t number) {
    if (rule.is_annotated() && (!rule.is_pinned || rule.type.bits() == 64))
      return add_annotated(rule, static_cast<int64_t>(number), true);
    add_scalar(frontend::DType::UInt64, integer_facts(rule, static_cast<int64_t>(number)), number);
  }

  void add_real(const ParameterRule& rule, double number) {
    if (rule.is_annotated() && (!rule.is_pinned || rule.type.is_float())) return add_annotated(rule, number);
    add_scalar(frontend::DType::Fp32, 0, std::bit_cast<uint32_t>(static_cast<float>(number)));
  }

  void add_pointer(const ParameterRule& rule, uint64_t address, const Footprint& footprint, frontend::DType element,
                   bool is_const = false) {
    if (rule.is_annotated() && !rule.type.is_pointer()) refuse(rule, "a tensor");
    const unsigned facts = (rule.is_annotated() ? rule.type.indirections : 1U) * kIndirection |
                           (is_const || rule.type.is_const ? kConst : 0) |
                           (rule.specialize_alignment && address % 16 == 0 ? kAligned : 0);
    add_scalar(rule.is_annotated() ? rule.type.dtype : element, facts, address);
    footprints_.push_back(footprint);
  }

  void add_descriptor(const ParameterRule& rule, const DescriptorView& view, const Footprint& footprint);

  /// Appends anything else that selects the kernel, after the last argument.
  void add_word(uint64_t word) { key_.push_back(word); }

  Key key() const { return key_.span(); }
  /// One for each parameter of the lowered function: an address, or a number's bits.
  std::span<const uint64_t> values() const { return values_.span(); }

  Footprints footprints() const { return footprints_.span(); }

  /// Gives the constant that was added with an id. For a tuple's class, it gives that Class.
  using ObjectOf = std::function<frontend::Value(uint32_t id)>;

  /// The first `count` arguments of a key, as the front end takes them.
  static std::vector<frontend::Argument> arguments(Key key, size_t count, const ObjectOf& object_of);

 private:
  class Decoder;
  static constexpr unsigned kAligned = 1, kNonNegative = 2, kConst = 4, kIndirection = 8;

  static unsigned integer_facts(const ParameterRule& rule, int64_t number) {
    return (rule.specialize_alignment && number % 16 == 0 ? kAligned : 0) |
           (rule.specialize && number >= 0 ? kNonNegative : 0);
  }

  static bool holds(const frontend::Type& type, int64_t number) {
    if (!type.is_integer() || type.bits() == 64) return true;
    return type.is_signed() ? number == sign_extend(number, type.bits()) : number >> type.bits() == 0;
  }

  void add(Tag tag, uint64_t payload = 0) { key_.push_back(static_cast<uint64_t>(tag) | payload << 8); }
  void add_scalar(frontend::DType dtype, unsigned facts, uint64_t value) {
    add(Tag::Scalar, static_cast<unsigned>(dtype) | facts << 8);
    values_.push_back(value);
  }
  void add_annotated(const ParameterRule& rule, int64_t number, bool is_large);
  void add_annotated(const ParameterRule& rule, double number);
  [[noreturn]] static void refuse(const ParameterRule& rule, const std::string& what);

  InlineVector<uint64_t, 192> key_;
  InlineVector<uint64_t, 96> values_;
  InlineVector<Footprint, 48> footprints_;
};

/// The memory cache of one kernel: a map from keys that remembers its last hit. Entries keep their addresses.
template <class Entry>
class KeyTable {
 public:
  KeyTable() = default;
  KeyTable(const KeyTable& other) : entries_(other.entries_) {}
  KeyTable& operator=(const KeyTable&) = delete;
  ~KeyTable() = default;

  Entry* find(Key key) {
    if (last_ == nullptr || !Equal()(last_->first, key)) {
      const auto found = entries_.find(key);
      if (found == entries_.end()) return nullptr;
      last_ = &*found;
    }
    return &last_->second;
  }

  /// Keeps the entry that is there, if any.
  Entry& insert(Key key, Entry entry) {
    return entries_.try_emplace(Words(key.begin(), key.end()), std::move(entry)).first->second;
  }

  void clear() {
    last_ = nullptr;
    Map().swap(entries_);
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  using Words = std::vector<uint64_t>;
  struct Hash {
    using is_transparent = void;
    size_t operator()(Key key) const {
      uint64_t hash = 0;
      for (const uint64_t word : key) hash = (std::rotl(hash, 5) ^ word) * 0x9E3779B97F4A7C15;
      return hash ^ hash >> 32;
    }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(Key a, Key b) const { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }
  };
  using Map = std::unordered_map<Words, Entry, Hash, Equal>;

  Map entries_;
  typename Map::value_type* last_ = nullptr;
};

}  // namespace tilec::runtime
