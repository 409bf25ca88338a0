#include "check/access_checks.h"

#include <fmt/core.h>

#include "check/trace.h"
#include "cpu/elements/rearrange.h"

namespace tilec::check {
namespace {

constexpr Label kReported = make_label(Mark::Reported);

std::string program_text(const cpu::Program& program, int64_t number) {
  const std::array<int32_t, 3>& grid = program.host().launch().grid;
  return fmt::format("program ({}, {}, {})", number % grid[0], number / grid[0] % grid[1], number / grid[0] / grid[1]);
}

void name_argument(Finding& finding, const Region* region, uint64_t address) {
  if (region == nullptr || region->tensor == nullptr) return;
  finding.parameter = region->tensor->parameter;
  finding.offset = static_cast<int64_t>(address - region->base);
}

}  // namespace

AccessChecks::AccessChecks(const ir::Function& function, const KernelFacts& facts, std::span<const Tensor> tensors,
                           const Options& options, const Regions& regions, Reporter& reporter)
    : facts_(facts), tensors_(tensors), options_(options), regions_(regions), reporter_(reporter) {
  if (options.races) races_.emplace(facts, function, tensors);
}

bool AccessChecks::Site::is_first(Kind kind) {
  const unsigned bit = 1U << static_cast<int>(kind);
  return (std::exchange(reported, reported | bit) & bit) == 0;
}

void AccessChecks::enter(const cpu::Program& program, bool is_first_time) {
  if (races_) races_->enter(program, is_first_time);
}

void AccessChecks::check(cpu::Program& program, const ir::Op& op, cpu::Access& access) {
  Site site{program, op, access, cpu::MemoryOperands(op)};
  result_labels_.clear();
  if (site.operands.is_view) label_view(site);
  if (site.operands.mask) check_mask(site);
  if (access.runs().empty()) return;
  if (!is_plainly_inside(site)) {
    access.drop_if([&](uint64_t address, int lane) { return !check_address(site, address, lane); });
  }
  if (site.operands.values) check_written_values(site, site.operands.values);
  if (site.operands.expected) check_written_values(site, site.operands.expected);
  find_unwritten(site);
  if (races_) check_races(site);
}

void AccessChecks::label_view(Site& site) {
  const size_t count = site.op.operands.size() - (site.operands.values ? 1 : 0);
  for (const ir::Value operand : std::span(site.op.operands).first(count)) {
    for (int i = 0; i < site.program.type(operand).count; ++i) {
      site.view_label = std::max(site.view_label, label_at(site.program[operand], i));
    }
  }
  // An offset that is wrong may well put the whole block outside the view, where it touches nothing.
  if (mark_of(site.view_label) != Mark::Region) report_tainted_address(site, site.view_label, 0);
}

void AccessChecks::check_mask(Site& site) {
  const cpu::Tile& mask = site.program[site.operands.mask];
  const int count = mask.labels ? site.program.type(site.operands.mask).count : 1;
  for (int lane = 0; lane < count; ++lane) {
    if (!is_faulty(label_at(mask, lane))) continue;
    site.is_first(Kind::Uninitialized);
    return reporter_.report_use(site.program, site.op, site.operands.mask, lane, label_at(mask, lane), "a mask");
  }
}

bool AccessChecks::is_plainly_inside(const Site& site) const {
  const cpu::Access& access = site.access;
  if (site.has_one_label()) {
    const Region* region = regions_.find(site.address_label(0));
    if (region == nullptr || !region->stores(access.lowest(), access.end() - access.lowest())) return false;
    if (region->view.holds(access.lowest(), access.end() - access.lowest())) return true;
  }
  return std::ranges::all_of(access.runs(), [&](const cpu::Run& run) {
    const Label label = site.address_label(run.lane);
    for (int i = 1; i < run.count && !site.has_one_label(); ++i) {
      if (site.address_label(access.lane_at(run, i)) != label) return false;
    }
    const Region* region = regions_.find(label);
    return region != nullptr && region->stores(run.address, access.bytes_of(run)) &&
           region->view.holds(run.address, access.bytes_of(run));
  });
}

bool AccessChecks::check_address(Site& site, uint64_t address, int lane) {
  const Label label = site.address_label(lane);
  const int bytes = site.access.element_bytes();
  if (mark_of(label) != Mark::Region) {
    report_tainted_address(site, label, lane);
    result_labels_.emplace_back(lane, kReported);
    return is_in_possible_tensor(site, address);
  }
  const Region* region = regions_.find(label);
  const bool is_stored = region != nullptr ? region->stores(address, bytes)
                                           : site.program.host().all_memory().holds(address, address + bytes);
  if (is_stored && (region == nullptr || region->view.holds(address, bytes))) return true;
  const bool is_excused =
      (site.operands.mask && !is_defined(label_at(site.program[site.operands.mask], lane))) ||
      (site.op.attributes.is_descriptor && bad_descriptors_.contains(site.program[site.operands.pointers].scalar()));
  if (!is_excused) report_outside(site, is_stored ? Kind::OutsideView : Kind::OutOfBounds, address, lane);
  result_labels_.emplace_back(lane, kReported);
  return is_stored;
}

bool AccessChecks::is_in_possible_tensor(const Site& site, uint64_t address) const {
  return std::ranges::any_of(tensors_, [&](const Tensor& tensor) {
    return (facts_.roots(site.op) & facts_.root_of(tensor.parameter)) != 0 &&
           ViewBytes(tensor.storage).holds(address, site.access.element_bytes());
  });
}

void AccessChecks::report_tainted_address(Site& site, Label label, int lane) {
  if (is_faulty(label) && site.is_first(Kind::Uninitialized)) {
    reporter_.report_use(site.program, site.op, site.operands.elements, lane, label, "an address");
  }
  if (mark_of(label) != Mark::Wrapped || !site.is_first(Kind::IndexOverflow)) return;
  Finding* finding = reporter_.report(site.program, Kind::IndexOverflow, site.op, site.operands.elements, lane);
  if (finding == nullptr) return;
  finding->message =
      fmt::format("the address of this {} comes from arithmetic that wrapped at 32 bits", cpu::access_noun(site.op));
  finding->related = Related{"this wraps", reporter_.cause_of(label).location};
  finding->trace = trace_address(site.program, regions_, site.op, lane);
  for (const Tensor& tensor : tensors_) {
    if (facts_.roots(site.op) == facts_.root_of(tensor.parameter)) finding->parameter = tensor.parameter;
  }
}

void AccessChecks::report_outside(Site& site, Kind kind, uint64_t address, int lane) {
  Finding* finding =
      site.is_first(kind) ? reporter_.report(site.program, kind, site.op, site.operands.elements, lane) : nullptr;
  if (finding == nullptr) return;
  const Label label = site.address_label(lane);
  const Region* region = regions_.find(label);
  const int bytes = site.access.element_bytes();
  const std::string pointer = regions_.pointer_text(label, address, bytes);
  if (region != nullptr && kind == Kind::OutOfBounds)
    finding->distance = distance_outside(region->storage, address, bytes);
  finding->message = region != nullptr ? outside_message(site.op, pointer, finding->distance, bytes)
                                       : fmt::format("this {} {} {}, which is in no live tensor",
                                                     cpu::access_noun(site.op), verb_of(site.op), pointer);
  name_argument(*finding, region, address);
  finding->trace = trace_address(site.program, regions_, site.op, lane);
}

void AccessChecks::check_written_values(Site& site, ir::Value values) {
  const cpu::Tile& tile = site.program[values];
  if (!tile.labels && !is_faulty(tile.label)) return;
  // Each cause is reported, since the user may have chosen to ignore another.
  std::vector<Label> seen;
  for (const cpu::Run& run : site.access.runs()) {
    for (int i = 0; i < run.count; ++i) {
      const int lane = site.access.lane_at(run, i);
      const Label label = label_at(tile, lane);
      if (!is_faulty(label) || std::ranges::count(seen, label) != 0) continue;
      seen.push_back(label);
      reporter_.report_use(site.program, site.op, values, lane, label, "a store");
    }
  }
}

void AccessChecks::find_unwritten(Site& site) {
  const auto is_tracked = [](const Region* region) {
    return region != nullptr && region->tensor != nullptr && region->tensor->tracking != Tracking::None;
  };
  if (site.has_one_label()) {
    const Region* region = regions_.find(site.address_label(0));
    if (!is_tracked(region)) return;
    for (const cpu::Run& run : site.access.runs()) find_unwritten_in(site, region, run);
    return;
  }
  for (const cpu::Run& run : site.access.runs()) {
    for (int i = 0; i < run.count; ++i) {
      const cpu::Run element{site.access.address_at(run, i), site.access.lane_at(run, i), 1};
      const Region* region = regions_.find(site.address_label(element.lane));
      if (is_tracked(region)) find_unwritten_in(site, region, element);
    }
  }
}

void AccessChecks::find_unwritten_in(Site& site, const Region* region, const cpu::Run& run) {
  const ir::Op& op = site.op;
  const Tensor& tensor = *region->tensor;
  const uint64_t bytes = site.access.bytes_of(run);
  if (op.is(ir::ReadsGlobal) && unwritten_.may_include(tensor, run.address, bytes)) {
    const Label label = make_label(Mark::Unwritten, op.id);
    const bool stores_what_it_read = op.is(ir::WritesGlobal) && op.attributes.atomic != ir::AtomicKind::Xchg &&
                                     op.attributes.atomic < ir::AtomicKind::Load;
    reporter_.note_unwritten(op, tensor.parameter);
    for (int i = 0; i < run.count; ++i) {
      if (!unwritten_.includes(tensor, site.access.address_at(run, i))) continue;
      const int lane = site.access.lane_at(run, i);
      result_labels_.emplace_back(lane, stores_what_it_read ? kReported : label);
      if (stores_what_it_read && site.is_first(Kind::Uninitialized)) {
        reporter_.report_use(site.program, op, site.operands.elements, lane, label, "an atomic update");
      }
    }
  }
  if (ir::changes_memory(op)) unwritten_.note_write(tensor, run.address, bytes);
}

void AccessChecks::check_races(Site& site) {
  const std::optional<Race> race = races_->record(site.program, site.op, site.access);
  // A lane with a wrong address lands on other programs' elements, which is only a consequence.
  const auto is_strayed = [&](const auto& entry) { return entry.first == race->lane && entry.second == kReported; };
  if (!race || std::ranges::any_of(result_labels_, is_strayed)) return;
  Finding* finding =
      reporter_.report(site.program, Kind::Race, site.op, site.operands.elements, race->lane, race->other->id);
  if (finding == nullptr) return;
  const Label label = site.address_label(race->lane);
  const std::string other = program_text(site.program, race->other_program);
  finding->message =
      fmt::format("this {} {} {}, which {} {}, with no release and acquire between them", cpu::access_noun(site.op),
                  verb_of(site.op), regions_.pointer_text(label, race->address, site.access.element_bytes()), other,
                  verb_of(*race->other));
  finding->related = Related{fmt::format("{} {} it here", other, verb_of(*race->other)), race->other->location};
  const Region* region = regions_.find(label);
  name_argument(*finding, region, race->address);
  finding->trace = trace_address(site.program, regions_, site.op, race->lane);
}

void AccessChecks::label_result(cpu::Program& program, const ir::Op& op) {
  const cpu::MemoryOperands operands(op);
  const cpu::Access& access = program.access();
  const int count = program.type(op.result()).count;
  Label padding = 0;
  if (operands.other) {
    padding = program[operands.other].label;
  } else if (operands.mask && options_.masked_lanes) {
    padding = make_label(Mark::MaskedLane, op.id);
  }
  const bool padding_varies = operands.other && program[operands.other].labels;
  const bool is_full = access.active_lanes() == count;
  const bool mask_is_defined = !operands.mask || (!program[operands.mask].labels && program[operands.mask].label == 0);
  if (result_labels_.empty() && mask_is_defined && (is_full || (padding == 0 && !padding_varies))) {
    return set_label(program[op.result()], 0);
  }

  cpu::Buffer result = padding_varies ? copy_labels(program, operands.other) : program.allocate(count, sizeof(Label));
  auto* labels = result.data<Label>();
  if (!padding_varies) cpu::fill_elements(labels, padding, sizeof(Label), count);
  for (const cpu::Run& run : access.runs()) {
    for (int i = 0; i < run.count; ++i) labels[access.lane_at(run, i)] = 0;
  }
  for (const auto& [lane, label] : result_labels_) labels[lane] = std::max(labels[lane], label);
  for (int lane = 0; lane < count && !mask_is_defined; ++lane) {
    if (!is_defined(label_at(program[operands.mask], lane))) labels[lane] = kReported;
  }
  set_labels(program, op.result(), std::move(result));
}

}  // namespace tilec::check
