#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "analysis/assembly.h"
#include "analysis/dealing.h"
#include "gpu/lower/ops.h"
#include "sim/inline_asm.h"

namespace tilec::gpu {
namespace {

/// The constraints of the outputs and then of the inputs, without `=` and `&`. Clobbers are dropped.
std::vector<std::string> split_constraints(std::string_view text, size_t& output_count) {
  std::vector<std::string> constraints;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    std::string constraint(text.substr(start, end - start));
    start = end + 1;
    if (constraint.find('~') != std::string::npos) continue;
    if (constraint.find('=') != std::string::npos) ++output_count;
    std::erase_if(constraint, [](unsigned char c) { return std::isalnum(c) == 0; });
    if (!constraint.empty()) constraints.push_back(std::move(constraint));
  }
  return constraints;
}

/// `${3}` and `${3:r}` become `$3`. The braces give the snippet's registers and labels a scope of their own.
std::string as_template(const Context& context, const ir::Op& op, size_t operand_count) {
  std::string text = op.attributes.text;
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at + 2)) {
    if (const size_t close = text.find('}', at); text[at + 1] == '{' && close != std::string::npos) {
      text.replace(at + 1, close - at, text.substr(at + 2, std::min(text.find(':', at), close) - at - 2));
    }
    if (std::isdigit(static_cast<unsigned char>(text[at + 1])) != 0 &&
        std::strtoull(&text[at + 1], nullptr, 10) >= operand_count) {
      throw context.function.error_at(op, fmt::format("the assembly names ${}, but the constraints give {} operands",
                                                      std::atoi(&text[at + 1]), operand_count));
    }
  }
  return "{\n\t" + text + "\n\t}";
}

class InlineAsm {
 public:
  InlineAsm(Context& context, const ir::Op& op)
      : context_(context),
        b_(context.b),
        op_(op),
        pack_(std::max(op.attributes.pack, 1)),
        constraints_(split_constraints(op.attributes.constraints, output_count_)),
        text_(as_template(context, op, constraints_.size())) {}

  void lower() {
    const Layout layout = choose_layout();
    Tiles inputs;
    for (const ir::Value operand : op_.operands) inputs.push_back(context_.get(operand, layout));
    Tiles outputs;
    for (const ir::Value result : op_.results) outputs.push_back({layout, {}, context_.type(result).bits()});
    const bool is_tile = context_.type(op_.result()).size() > 1;
    // Snippets that share a layout get no barrier between them, as under Triton.
    if (op_.attributes.is_volatile)
      b_.mark({.space = Access::Space::Global,
               .writes = true,
               .roots = context_.plan.aliasing.roots(op_),
               .owner = is_tile ? context_.owner_id({}, layout) : Access::kUnordered});
    const bool skips_copies =
        is_tile && layout.replica_bits() != 0 && analysis::only_updates_memory(op_) && !b_.is_divergent();
    skips_copies ? run_in_first_copies(inputs, outputs) : run(inputs, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) context_.define(op_.results[i], std::move(outputs[i]));
  }

 private:
  [[noreturn]] void fail(const std::string& message) const { throw context_.function.error_at(op_, message); }

  /// Its registers, in order, make the packs. They are neighbours, unless that takes a conversion and cannot matter.
  Layout choose_layout() const {
    Layout layout = context_.layout_of(op_.result());
    std::ranges::sort(layout.registers.images);
    if (context_.type(op_.result()).size() == 1) return layout;
    // A copy of an element would repeat its effects, or stand where the code looks for another.
    const bool has_copies = layout.replica_bits() != 0;
    const bool is_dealt = analysis::sees_layout(op_) ? has_copies || layout.register_count() == 1
                                                     : has_copies && op_.attributes.is_volatile;
    if (pack_ == 1 && !is_dealt) return layout;
    auto [pack, within_thread] = analysis::dealing_of(context_.function, context_.plan.facts, op_);
    if (is_dealt) return Layout::blocked(pack, within_thread, layout.thread_bits());
    pack.resize(std::min<size_t>(pack.size(), std::countr_zero(pack_)));
    if ((mask_of(pack) & ~layout.register_mask()) == 0) return layout.with_leading_registers(pack);
    if (keeps_positions_apart()) return layout;
    layout = layout.with_registers(mask_of(pack));
    for (uint32_t& bit : layout.threads.images) bit &= ~mask_of(pack);
    return layout.with_leading_registers(pack);
  }

  bool keeps_positions_apart() const {
    const std::string& text = op_.attributes.text;
    const auto is_bool = [&](ir::Value operand) { return context_.type(operand).is_bool(); };
    if (op_.attributes.is_volatile || text.find('[') != std::string::npos || text.find("bra") != std::string::npos ||
        std::ranges::any_of(op_.operands, is_bool))
      return false;
    sim::InlineAsm::Signature signature{.pack = static_cast<int>(pack_)};
    for (const ir::Value result : op_.results) signature.result_bytes.push_back(context_.type(result).bytes());
    for (const ir::Value operand : op_.operands) signature.operand_bytes.push_back(context_.type(operand).bytes());
    try {
      return sim::InlineAsm(text, op_.attributes.constraints, std::move(signature), {}).keeps_positions_apart();
    } catch (const Error&) {
      return false;  // The simulator does not know every instruction.
    }
  }

  Width width_of(const std::string& constraint) const {
    if (constraint == "b") return Width::Pred;
    if (constraint == "h" || constraint == "c") return Width::B16;
    if (constraint == "r" || constraint == "f") return Width::B32;
    if (constraint == "l" || constraint == "d") return Width::B64;
    fail(fmt::format("unknown constraint '{}' in inline assembly; use b, c, h, r, f, l, d or n", constraint));
  }

  /// A narrow value in a wider register, or the other way round.
  Operand fit(Operand value, Width width) {
    if (value.width == width) return value;
    const Operand word =
        value.width == Width::B64 ? b_.low_word(value) : b_.extend(value, thread::bit_count(value.width), false);
    return width == Width::B64 ? b_.widen(word, false) : b_.narrow(word, thread::bit_count(width));
  }

  /// `pack` elements share a register as far as 32 bits go.
  size_t elements_in_register(int bits) const { return bits == 1 ? 1 : std::clamp<size_t>(32 / bits, 1, pack_); }

  void run(const Tiles& inputs, Tiles& outputs) {
    const auto count = static_cast<size_t>(outputs[0].layout.register_count());
    for (size_t first = 0; first < count; first += pack_) run_once(inputs, first, outputs);
    for (Tile& output : outputs) output.registers.resize(count);
  }

  void run_in_first_copies(const Tiles& inputs, Tiles& outputs) {
    const Layout layout = outputs[0].layout;
    Tiles made = outputs;
    for (Tile& output : outputs)
      output.registers = b_.copies(Operands(layout.register_count(), constant(thread::width_for(output.bits), 0)));
    b_.branch(context_.is_first_of(layout.replica_bits()), [&] {
      run(inputs, made);
      for (size_t i = 0; i < outputs.size(); ++i) b_.assign_all(outputs[i].registers, made[i].registers);
    });
    if (std::ranges::any_of(op_.results, [&](ir::Value result) { return !context_.plan.uses.of(result).empty(); }))
      outputs = exchange(context_, outputs, layout);
  }

  void run_once(const Tiles& inputs, size_t first, Tiles& outputs) {
    Operands results;
    for (size_t i = 0; i < output_count_; ++i) results.push_back(b_.variable(width_of(constraints_[i])));
    Operands operands;
    for (const Tile& input : inputs) {
      Operands elements(pack_);
      for (size_t i = 0; i < pack_; ++i) elements[i] = input.registers[(first + i) % input.registers.size()];
      if (input.bits == 8 && pack_ == 1) elements[0] = b_.extend(elements[0], 8, false);  // It may read more bits.
      for (const Operand& word : input.bits == 1 ? elements : b_.pack(elements, input.bits)) operands.push_back(word);
    }
    size_t result_count = 0;
    for (const Tile& output : outputs) result_count += pack_ / elements_in_register(output.bits);
    if (result_count != output_count_ || result_count + operands.size() != constraints_.size()) {
      fail(fmt::format("with pack={} the assembly has {} outputs and {} inputs, but the constraints give {} and {}",
                       pack_, result_count, operands.size(), output_count_, constraints_.size() - output_count_));
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const std::string& constraint = constraints_[output_count_ + i];
      const size_t tied =
          std::isdigit(constraint[0]) != 0 ? std::strtoull(constraint.c_str(), nullptr, 10) : output_count_;
      // Some snippets overwrite an input, whose register other elements may share.
      const Operand own = tied < output_count_ ? results[tied] : b_.variable(width_of(constraint));
      b_.assign(own, fit(std::exchange(operands[i], own), own.width));
    }
    op_.attributes.is_volatile ? b_.effect(text_, results, operands) : b_.read(text_, results, operands);

    auto next = results.begin();
    for (Tile& output : outputs) {
      const size_t count = elements_in_register(output.bits);
      for (size_t done = 0; done < pack_; done += count) {
        const Operand word = fit(*next++, thread::width_for(static_cast<int>(count) * output.bits));
        for (const Operand& element : count == 1 ? Operands{word} : b_.unpack({word}, output.bits, count))
          output.registers.push_back(element);
      }
    }
  }

  Context& context_;
  thread::Builder& b_;
  const ir::Op& op_;
  size_t pack_;
  size_t output_count_ = 0;
  std::vector<std::string> constraints_;
  std::string text_;
};

}  // namespace

void lower_inline_asm(Context& context, const ir::Op& op) { InlineAsm(context, op).lower(); }

}  // namespace tilec::gpu
