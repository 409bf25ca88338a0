// A build as files. NAME.json holds all that a launch needs besides the code.

#include <nlohmann/json.hpp>

#include "runtime/build.h"

using Json = nlohmann::json;

namespace tilec::gpu {

// These bind every member by position, so a member that is added to one of the structures and not stored here is a
// compile error rather than a kernel that differs when it comes from the cache.

void to_json(Json& json, const LaunchValue& value) {
  json = Json::array();
  for (const auto& [step, operand] : value.program) json.push_back({step, operand});
}

void from_json(const Json& json, LaunchValue& value) {
  for (const Json& instruction : json) value.program.push_back({instruction.at(0), instruction.at(1)});
}

namespace {

template <class Recipe, class Visit>
void visit_recipe(Recipe& recipe, const Visit& visit) {
  auto& [element, is_unsigned, address, extents, byte_strides, box, swizzle_bytes, fill_nan, lower_corner, upper_corner,
         traversal_strides] = recipe;
  visit("element", element);
  visit("is_unsigned", is_unsigned);
  visit("address", address);
  visit("extents", extents);
  visit("byte_strides", byte_strides);
  visit("box", box);
  visit("swizzle_bytes", swizzle_bytes);
  visit("fill_nan", fill_nan);
  visit("lower_corner", lower_corner);
  visit("upper_corner", upper_corner);
  visit("traversal_strides", traversal_strides);
}

/// The members that are not files of their own.
template <class AnyKernel, class Visit>
void visit_kernel(AnyKernel& kernel, const Visit& visit) {
  [[maybe_unused]] auto& [entry, target, ptx, layout_text, schedule_text, thread_text, threads, shared_bytes,
                          is_persistent, is_reordered, awaits_launch, tensor_maps, remarks] = kernel;
  visit("entry", entry);
  visit("target", target);
  visit("threads", threads);
  visit("shared", shared_bytes);
  visit("persistent", is_persistent);
  visit("reordered", is_reordered);
  visit("awaits_launch", awaits_launch);
  visit("tensor_maps", tensor_maps);
}

auto writer(Json& json) {
  return [&json](const char* name, const auto& member) { json[name] = member; };
}

auto reader(const Json& json) {
  return [&json](const char* name, auto& member) { json.at(name).get_to(member); };
}

}  // namespace

void to_json(Json& json, const TensorMapRecipe& recipe) { visit_recipe(recipe, writer(json)); }
void from_json(const Json& json, TensorMapRecipe& recipe) { visit_recipe(recipe, reader(json)); }

}  // namespace tilec::gpu

namespace tilec::runtime {
namespace {

constexpr int kMetadataVersion = 1;

template <class AnyBuild, class Visit>
void visit_stages(AnyBuild& build, const Visit& visit) {
  visit("tile", build.tile_text);
  visit("layout", build.kernel.layout_text);
  visit("schedule", build.kernel.schedule_text);
  visit("thread", build.kernel.thread_text);
  visit("ptx", build.kernel.ptx);
  visit("remarks", build.remarks);
  visit("cubin", build.assembly.cubin);
  visit("log", build.assembly.log);
}

Json parameters_of(const ir::Function& function) {
  Json parameters = Json::array();
  for (size_t i = 0; i < function.parameters().size(); ++i) {
    const ir::Parameter& parameter = function.parameters()[i];
    parameters.push_back({{"name", parameter.name},
                          {"type", function.type(function.body().arguments[i]).to_string()},
                          {"divisibility", parameter.divisibility},
                          {"non_negative", parameter.non_negative}});
  }
  return parameters;
}

}  // namespace

Files to_files(const Build& build, const BuildRequest& request) {
  Json json = {{"version", kMetadataVersion},
               {"compiler", build_identity()},
               {"name", build.name},
               {"parameters", parameters_of(request.function)}};
  if (request.last_stage >= Stage::Ptx) {
    json["num_warps"] = request.options.num_warps;
    json["num_stages"] = request.options.num_stages;
    gpu::visit_kernel(build.kernel, gpu::writer(json));
  }
  if (request.last_stage == Stage::Cubin) {
    json["registers"] = build.assembly.registers;
    json["whole_program"] = build.assembly.is_whole_program;
    json["spill_bytes"] = build.assembly.spill_bytes;
  }
  Files files = {{"json", json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'}};
  visit_stages(build, [&](const char* extension, const std::string& bytes) {
    if (!bytes.empty()) files.emplace(extension, bytes);
  });
  return files;
}

Build from_files(Files files) {
  const Json json = Json::parse(files["json"]);
  Build build{.name = json.at("name")};
  if (json.contains("entry")) gpu::visit_kernel(build.kernel, gpu::reader(json));
  build.assembly.registers = json.value("registers", 0);
  build.assembly.is_whole_program = json.value("whole_program", false);
  build.assembly.spill_bytes = json.value("spill_bytes", 0);
  visit_stages(build, [&](const char* extension, std::string& bytes) { bytes = std::move(files[extension]); });
  return build;
}

}  // namespace tilec::runtime
