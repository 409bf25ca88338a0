#include <fmt/core.h>

#include "gpu/lower/ops.h"

namespace tilec::gpu {
namespace {

using ir::Scalar;

constexpr std::string_view kPrintf =
    ".extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 values);\n";
constexpr std::string_view kAssertFail =
    ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, .param .b64 function, .param "
    ".b64 size);\n";

/// The template of a call. Any result is operand 0, and the arguments follow.
std::string call_text(std::string_view name, std::optional<Width> result, OperandList arguments) {
  std::string text = "{\n";
  std::string names;
  for (size_t i = 0; i < arguments.size(); ++i) {
    text += fmt::format("\t.param .b{0} argument{1};\n\tst.param.b{0} [argument{1}], ${2};\n",
                        thread::bit_count(arguments[i].width), i, i + (result ? 1 : 0));
    names += fmt::format("{}argument{}", i == 0 ? "" : ", ", i);
  }
  if (!result) return text + fmt::format("\tcall {}, ({});\n\t}}", name, names);
  return text +
         fmt::format("\t.param .b{0} returned;\n\tcall (returned), {1}, ({2});\n\tld.param.b{0} $0, [returned];\n\t}}",
                     thread::bit_count(*result), name, names);
}

Operand text_address(Context& context, std::string_view text) {
  return context.b.pure("cvta.global.u64 $0, " + context.module.string_constant(text), Width::B64, {});
}

/// Calls vprintf, where `guard` holds.
void print_line(Context& context, Operand guard, Operand format, const Operands& values) {
  std::string text = fmt::format("{{\n\t.local .align 8 .b8 values[{}];\n", 8 * values.size());
  for (int i = 0, offset = 0; i < std::ssize(values); ++i) {
    const int bytes = thread::bit_count(values[i].width) / 8;
    offset = static_cast<int>(round_up(offset, bytes));
    text += fmt::format("\tst.local.b{} [values+{}], ${};\n", 8 * bytes, offset, i + 1);
    offset += bytes;
  }
  text += "\tcvta.local.u64 $0, values;\n\t}";
  context.b.branch(guard, [&] {
    const Operand buffer = context.b.variable(Width::B64);
    context.b.effect(text, {buffer}, values);
    context.b.effect(call_text("vprintf", Width::B32, {format, buffer}), {context.b.variable(Width::B32)},
                     {format, buffer});
  });
}

/// An element as printf takes it, and the conversion that prints it.
std::pair<Operand, std::string> printable(Context& context, const ir::Type& type, Operand element, bool is_signed,
                                          bool hex) {
  if (type.is_float() && !hex)
    return {type.bits() == 64 ? element : convert_floats(context, {element}, type.scalar, Scalar::F64)[0], "%f"};
  const Operand wide = context.b.extend(element, std::min(type.bits(), 32), is_signed && !hex);
  const char* length = type.bits() == 64 ? "ll" : "";
  if (hex || type.pointer) return {wide, fmt::format("0x%0{}{}x", type.pointer ? 1 : 2 * type.bytes(), length)};
  return {wide, fmt::format("%{}{}", length, is_signed ? 'd' : 'u')};
}

std::string escape_percent(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '%' ? 2 : 1, c);
  return escaped;
}

}  // namespace

Operand call_function(Context& context, std::string_view name, Width result, OperandList arguments) {
  return context.b.read(call_text(name, result, arguments), result, arguments);
}

Operand call_libdevice(Context& context, const ir::Op& op, std::string symbol, OperandList arguments) {
  const ir::Type& result = context.type(op.result());
  const std::string name = "tilec" + symbol;
  LibdeviceFunction function{std::move(symbol), {}, result.scalar};
  for (const ir::Value operand : op.operands) function.operands.push_back(context.type(operand).scalar);
  context.module.require(std::move(function), op);
  return call_function(context, name, thread::width_for(result.bits()), arguments);
}

void lower_print(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  context.module.require(kPrintf);
  Operands program;
  for (const char axis : {'x', 'y', 'z'})
    program.push_back(b.pure(fmt::format("mov.u32 $0, %ctaid.{}", axis), Width::B32, {}));
  const std::string prefix = escape_percent(ir::print_prefix(op));
  const bool names_thread = context.function.is_thread_level();
  if (names_thread) program.push_back(context.thread_id());
  const std::string who = names_thread ? "pid (%u, %u, %u) thread %u" : "pid (%u, %u, %u)";
  if (op.operands.empty())
    print_line(context, context.is_leader(), text_address(context, who + prefix + "\n"), program);

  auto unpadded = op.attributes.dims.begin() + std::ssize(op.operands);
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const ir::Type& type = context.type(op.operands[i]);
    ir::Shape shape = type.shape;
    for (int& extent : shape) extent = unpadded == op.attributes.dims.end() ? extent : *unpadded++;
    const Tile tile = context.get(op.operands[i], context.held_layout(op.operands[i]));
    std::string format = names_thread ? who : who + " idx (";
    for (int axis = 0; axis < type.rank(); ++axis)
      format += fmt::format("{}%{}u", axis == 0 ? "" : ", ", std::to_string(shape[axis] - 1).size());
    format += (names_thread ? "" : ")") + prefix + (op.operands.size() > 1 ? fmt::format("(operand {}) ", i) : "");
    Operand format_address;
    for (size_t r = 0; r < tile.registers.size(); ++r) {
      const Operand index = context.thread_offset(tile.layout.threads).plus(tile.layout.registers(r));
      Operands values = program;
      Operand is_inside = kTrue;
      for (int axis = 0; axis < type.rank(); ++axis) {
        const uint32_t mask = analysis::axis_mask(type.shape, axis);
        values.push_back(mask == 0 ? i32(0) : b.shift_right(b.bit_and(index, mask), std::countr_zero(mask)));
        if (shape[axis] != type.shape[axis])
          is_inside = b.bit_and(is_inside, b.compare(ir::Predicate::Lt, values.back(), i32(shape[axis])));
      }
      const auto [value, conversion] =
          printable(context, type, tile.registers[r], op.attributes.dims[i] != 0, op.attributes.hex);
      values.push_back(value);
      if (r == 0) format_address = text_address(context, format + conversion + "\n");
      print_line(context, b.bit_and(is_inside, context.is_first_of(context.copies_in(tile.layout))), format_address,
                 values);
    }
  }
}

void lower_assert(Context& context, const ir::Op& op) {
  thread::Builder& b = context.b;
  const Tile conditions = context.get(op.operands[0], context.held_layout(op.operands[0]));
  Operand holds = kTrue;
  for (const Operand& condition : conditions.registers) holds = b.bit_and(holds, condition);
  const bool is_thread_level = context.function.is_thread_level();
  context.module.require(kAssertFail);
  const SourceLocation& where = context.function.location(op.location).source;
  b.branch(b.bit_and(holds.negated(), context.is_first_of(context.copies_in(conditions.layout))), [&] {
    const Operands arguments = {text_address(context, op.attributes.text),
                                text_address(context, where.file ? where.file->path : ""), i32(where.span.line),
                                text_address(context, where.function), i64(1)};
    b.effect(call_text("__assertfail", std::nullopt, arguments), arguments);
  });
  // No thread may go on to the access that the assertion protects.
  if (!is_thread_level) b.barrier();
}

}  // namespace tilec::gpu
