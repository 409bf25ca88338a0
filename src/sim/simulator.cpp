#include "sim/simulator.h"

#include "sim/inline_asm.h"
#include "sim/tensor_map.h"

namespace tilec::sim {

namespace {
[[noreturn]] void refuse() { throw LaunchError("this build has no PTX simulator"); }
}  // namespace

std::string_view name_of(FaultKind) { refuse(); }
Module::Module(std::string_view, std::vector<SourceFilePtr>) { refuse(); }
std::vector<std::string> Module::entries() const { refuse(); }
std::vector<uint32_t> Module::parameter_sizes(std::string_view) const { refuse(); }
void Module::run(std::string_view, const Launch&) const { refuse(); }
TensorMap encode_tiled(const MappedTensor&, const std::vector<uint32_t>&) { refuse(); }
TensorMap encode_im2col(const MappedTensor&, const Im2colWindow&) { refuse(); }
InlineAsm::InlineAsm(std::string_view, std::string_view, Signature, const SourceLocation&) { refuse(); }
void InlineAsm::run(std::span<void* const>, std::span<const void* const>, int64_t, std::span<const MemoryRange>) const {
  refuse();
}

}  // namespace tilec::sim
