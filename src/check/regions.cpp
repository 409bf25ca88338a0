#include "check/regions.h"

#include <fmt/core.h>

namespace tilec::check {

Regions::Regions(const ir::Function& function, std::span<const Tensor> tensors)
    : of_parameter_(function.parameters().size()) {
  for (const Tensor& tensor : tensors) {
    const std::string& name = function.parameters()[tensor.parameter].name;
    of_parameter_[tensor.parameter] = add({name, tensor.address, tensor.storage, ViewBytes(tensor), &tensor});
  }
}

Label Regions::add(Region region) {
  regions_.push_back(std::move(region));
  return static_cast<Label>(regions_.size());
}

Label Regions::label_of_storage(cpu::Host& host, uint64_t address) {
  const cpu::Storage* storage = address != 0 ? host.find_storage(address) : nullptr;
  if (storage == nullptr) return 0;
  Label& label = of_storage_[storage->address];
  if (label == 0)
    label = add({fmt::format("{:#x}", storage->address), storage->address, *storage, ViewBytes(*storage)});
  return label;
}

void Regions::label_parameters(cpu::Program& program) {
  const ir::Values& parameters = program.function().body().arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    cpu::Tile& tile = program[parameters[i]];
    if (of_parameter_[i] == 0 && program.type(parameters[i]).full->pointer) {
      of_parameter_[i] = label_of_storage(program.host(), tile.scalar());
    }
    tile.label = of_parameter_[i];
  }
}

void Regions::label_by_address(cpu::Program& program, ir::Value pointers) {
  cpu::Buffer labels = copy_labels(program, pointers);
  for (int lane = 0; lane < program.type(pointers).count; ++lane) {
    Label& label = labels.data<Label>()[lane];
    if (label == 0) label = label_of_storage(program.host(), program.element(pointers, lane));
  }
  set_labels(program, pointers, std::move(labels));
}

std::string Regions::pointer_text(Label label, uint64_t address, int element_bytes) const {
  const Region* region = find(label);
  if (region == nullptr) return fmt::format("{:#x}", address);
  return check::pointer_text(region->name, region->base, address, element_bytes);
}

}  // namespace tilec::check
