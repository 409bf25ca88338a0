#include "frontend/library/vectorize.h"

#include <unordered_map>

#include "support/bits.h"

namespace tilec::frontend {
namespace {

using ir::OpKind;

class Vectorizer {
 public:
  Vectorizer(ir::Builder& builder, ir::Shape shape)
      : builder_(builder), function_(builder.function()), shape_(std::move(shape)) {}

  /// `active` says which elements run the block; none means all.
  ir::Values run(const ir::Block& block, const ir::Values& arguments, ir::Value active) {
    bind(block.arguments, arguments);
    const ir::LocationId outer = builder_.location();
    for (const ir::Op* op : block.ops) {
      builder_.set_location(op->location);
      if (op->kind != OpKind::Yield) bind(op->results, translate(*op, tiles(op->operands), active));
    }
    builder_.set_location(outer);
    return tiles(block.yielded());
  }

 private:
  void bind(const ir::Values& scalars, const ir::Values& tiles) {
    for (size_t index = 0; index < scalars.size(); ++index) tiles_[scalars[index].id] = tiles[index];
  }

  ir::Values tiles(ir::Values values) {
    for (ir::Value& value : values) {
      const auto found = tiles_.find(value.id);
      value = found != tiles_.end() ? found->second : builder_.broadcast(value, shape_);
    }
    return values;
  }

  ir::Value both(ir::Value active, ir::Value condition) {
    return active ? builder_.binary(OpKind::And, active, condition) : condition;
  }
  ir::Value negated(ir::Value mask) {
    return builder_.binary(OpKind::Xor, mask, builder_.constant(builder_.type(mask), 1));
  }

  ir::Values selected(ir::Value mask, ir::Values chosen, const ir::Values& others) {
    for (size_t index = 0; index < chosen.size(); ++index)
      chosen[index] = builder_.select(mask, chosen[index], others[index]);
    return chosen;
  }

  ir::Values translate(const ir::Op& op, ir::Values operands, ir::Value active) {
    std::vector<ir::Type> types;
    for (const ir::Value result : op.results) {
      if (function_.type(result).is_tile())
        throw function_.error_at(op, "a function of single elements cannot use tiles");
      types.push_back(function_.type(result).with_shape(shape_));
    }
    const auto mask_operand = [&](size_t index) {
      if (!active) return;
      if (operands.size() > index) {
        operands[index] = both(active, operands[index]);
      } else {
        operands.push_back(active);
      }
    };
    switch (op.kind) {
      case OpKind::If: {
        const ir::Values chosen = run(op.regions[0], {}, both(active, operands[0]));
        return selected(operands[0], chosen, run(op.regions[1], {}, both(active, negated(operands[0]))));
      }
      case OpKind::For:
      case OpKind::While: return loop(op, operands, active);
      case OpKind::ProgramId:
      case OpKind::NumPrograms:
        return {builder_.broadcast(builder_.value(op.kind, {}, types[0].element(), op.attributes), shape_)};
      case OpKind::Hint: return operands;
      case OpKind::Load: mask_operand(1); break;
      case OpKind::Store:
      case OpKind::Atomic: mask_operand(2); break;
      case OpKind::Assert:
      case OpKind::Assume:
        if (active) operands[0] = builder_.binary(OpKind::Or, operands[0], negated(active));
        break;
      default:
        if (op.kind == OpKind::Constant || (op.is(ir::Elementwise) && !(active && op.attributes.is_volatile))) break;
        if (!active && (op.kind == OpKind::Print || op.kind == OpKind::Inspect || op.kind == OpKind::AtomicCas)) break;
        throw function_.error_at(op, "this operation is not supported here, in a function of single elements");
    }
    return builder_.op(op.kind, std::move(operands), types, op.attributes)->results;
  }

  ir::Value any(ir::Value mask) {
    if (!shape_.empty() && is_power_of_two(ir::element_count(shape_)))
      mask = builder_.reshape(mask, {static_cast<int>(ir::element_count(shape_))});
    while (builder_.type(mask).is_tile()) mask = builder_.combine(OpKind::Reduce, OpKind::Or, mask, {});
    return mask;
  }

  /// The state is the loop's own, then a For's index, then which elements are still looping.
  ir::Values loop(const ir::Op& op, const ir::Values& operands, ir::Value active) {
    const bool counts = op.kind == OpKind::For;
    const auto test = [&](ir::Values state, ir::Value live) {
      state.push_back(both(live, counts ? builder_.compare(ir::Predicate::Lt, state.back(), operands[1])
                                        : run(op.regions[0], state, live)[0]));
      return state;
    };
    ir::Values initial(operands.begin() + (counts ? 3 : 0), operands.end());
    if (counts) initial.push_back(operands[0]);
    initial = test(initial, active);

    std::vector<ir::Type> types;
    std::vector<ir::Block> regions(2);
    for (const ir::Value value : initial) {
      types.push_back(builder_.type(value));
      for (ir::Block& region : regions) function_.add_argument(region, types.back());
    }
    ir::Block& outer = builder_.block();
    builder_.set_block(regions[0]);
    builder_.yield({any(regions[0].arguments.back())});
    builder_.set_block(regions[1]);
    const ir::Value live = regions[1].arguments.back();
    const ir::Values state(regions[1].arguments.begin(), regions[1].arguments.end() - 1);
    ir::Values arguments = state;
    if (counts) arguments.insert(arguments.begin(), state.back());
    ir::Values next = run(op.regions.back(), arguments, live);
    if (counts) next.push_back(builder_.binary(OpKind::Add, state.back(), operands[2]));
    builder_.yield(test(selected(live, next, state), live));
    builder_.set_block(outer);
    return builder_.op(OpKind::While, initial, types, {}, std::move(regions))->results;
  }

  ir::Builder& builder_;
  ir::Function& function_;
  ir::Shape shape_;
  std::unordered_map<uint32_t, ir::Value> tiles_;
};

}  // namespace

ir::Values vectorize(ir::Builder& builder, const ir::Block& block, const ir::Values& arguments,
                     const ir::Shape& shape) {
  return Vectorizer(builder, shape).run(block, arguments, {});
}

}  // namespace tilec::frontend
