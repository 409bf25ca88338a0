#include "frontend/forms.h"

#include "frontend/constants.h"
#include "frontend/emitter.h"
#include "frontend/objects.h"

namespace tilec::frontend {
namespace {

const Values* parts_of(const Value& value) {
  if (const auto* view = value.as<View>()) return &view->members;
  return value.is(Kind::Tuple) ? &value.items() : nullptr;
}

Value with_parts(const Value& value, Values parts) {
  if (const auto* tuple = value.as<Tuple>()) return Value::instance(tuple->owner, std::move(parts), tuple->fields);
  auto view = std::make_shared<View>(*value.as<View>());
  view->members = std::move(parts);
  return view;
}

bool same_container(const Value& left, const Value& right) {
  if (left.kind() != right.kind() || parts_of(left)->size() != parts_of(right)->size()) return false;
  if (const auto* view = left.as<View>()) {
    const View& other = *right.as<View>();
    return view->is_descriptor == other.is_descriptor && view->block == other.block && view->padding == other.padding &&
           view->rounds_to_tf32 == other.rounds_to_tf32;
  }
  return left.as<Tuple>()->fields == right.as<Tuple>()->fields &&
         identical(left.as<Tuple>()->owner, right.as<Tuple>()->owner);
}

Value hole(Type type) { return Tensor{{}, std::move(type)}; }

/// Whether a compile-time number keeps its value, near enough, as this type.
bool adopts(const Value& number, const Type& type) {
  if (!number.is_number() || type.is_pointer()) return false;
  if (type.is_float()) return true;
  return number.is_integer() && number.integer() >= lowest_value(type.dtype) &&
         number.integer() <= highest_value(type.dtype);
}

std::optional<Value> common_leaf(const Value& left, const Value& right, bool in_view) {
  const auto is_operand = [](const Value& value) { return value.is_tensor() || value.is_number(); };
  if (!is_operand(left) || !is_operand(right)) return std::nullopt;
  const Type left_type = natural_type(left);
  const Type right_type = natural_type(right);
  if (left.is_tensor() && right.is_tensor() && left_type == right_type) return hole(left_type);
  if (in_view && left_type.is_integer() && right_type.is_integer()) return hole(Type::of(DType::Int64));
  if (!left.is_tensor() && !right.is_tensor() && left_type == right_type) return hole(left_type);
  if ((left.is_tensor() || !right.is_tensor()) && adopts(right, left_type) && !left.is(Kind::Bool))
    return hole(left_type);
  if ((right.is_tensor() || !left.is_tensor()) && adopts(left, right_type)) return hole(right_type);
  return std::nullopt;
}

std::optional<Value> common_part(const Value& left, const Value& right, bool in_view) {
  if (identical(left, right)) return left;
  const Values* parts = parts_of(left);
  if (parts == nullptr) return common_leaf(left, right, in_view);
  if (!same_container(left, right)) return std::nullopt;
  Values forms;
  for (size_t index = 0; index < parts->size(); ++index) {
    std::optional<Value> form = common_part((*parts)[index], (*parts_of(right))[index], left.is(Kind::View));
    if (!form) return std::nullopt;
    forms.push_back(std::move(*form));
  }
  return with_parts(left, std::move(forms));
}

}  // namespace

bool is_hole(const Value& leaf) { return leaf.is_tensor() && !leaf.tensor().id; }

std::optional<Value> common_form(const Value& left, const Value& right) { return common_part(left, right, false); }

Value form_since(const Value& value, uint32_t first_id) {
  return map_leaves(value, value, [&](const Value& leaf, const Value&) {
    return leaf.is_tensor() && leaf.tensor().id.id >= first_id ? hole(leaf.tensor().type) : leaf;
  });
}

Value map_leaves(const Value& form, const Value& other,
                 const std::function<Value(const Value&, const Value&)>& replace) {
  const Values* parts = parts_of(form);
  if (parts == nullptr) return replace(form, other);
  Values mapped;
  for (size_t index = 0; index < parts->size(); ++index) {
    mapped.push_back(map_leaves((*parts)[index], (*parts_of(other))[index], replace));
  }
  return with_parts(form, std::move(mapped));
}

void supply(Emitter& emit, const Value& form, const std::optional<Value>& value, ir::Values& ids) {
  if (const Values* parts = parts_of(form)) {
    const bool is_related = value && same_container(form, *value);
    for (size_t index = 0; index < parts->size(); ++index) {
      supply(emit, (*parts)[index], is_related ? std::optional((*parts_of(*value))[index]) : std::nullopt, ids);
    }
  } else if (is_hole(form)) {
    const Type& type = form.tensor().type;
    const Type* own = value && value->is_tensor() ? &value->tensor().type : nullptr;
    if (own != nullptr && (*own == type || (own->is_integer() && type.is_integer() && own->shape == type.shape))) {
      ids.push_back(emit.cast(value->tensor(), type).id);
    } else {
      ids.push_back(emit.constant(value && value->is_number() ? *value : Value::integer(0), type).id);
    }
  }
}

Value fill(const Value& form, const std::function<ir::Value(const Type&)>& make_id) {
  return map_leaves(form, form, [&](const Value& leaf, const Value&) {
    return is_hole(leaf) ? Tensor{make_id(leaf.tensor().type), leaf.tensor().type} : leaf;
  });
}

}  // namespace tilec::frontend
