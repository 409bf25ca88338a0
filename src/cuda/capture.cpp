#include "cuda/capture.h"

namespace tilec::cuda {
namespace {

/// The one node that the next in a stream will follow, in the usual way, if there is just that.
struct Tail {
  uint64_t capture = 0;
  GraphNode node = nullptr;

  bool operator==(const Tail&) const = default;
};

Tail tail_of(Stream stream) {
  constexpr int kActive = 1;
  int status = 0;
  Tail tail;
  const GraphNode* nodes = nullptr;
  const GraphEdge* edges = nullptr;
  size_t count = 0;
  if (driver().capture_info(stream, &status, &tail.capture, nullptr, &nodes, &edges, &count) != kSuccess ||
      status != kActive || count != 1 || (edges != nullptr && edges[0] != GraphEdge{}))
    return {};
  tail.node = nodes[0];
  return tail;
}

}  // namespace

Status launch_overlapping(Stream stream, const std::function<Status()>& launch) {
  constexpr unsigned kReplace = 1;
  constexpr GraphEdge kUsual;
  constexpr GraphEdge kOnceBegun{.from_port = 2, .type = 1};
  static thread_local Tail latest;

  const Driver& api = driver();
  if (api.capture_info == nullptr || api.set_capture_dependencies == nullptr) return launch();
  Tail before = tail_of(stream);
  const bool overlaps = before.node != nullptr && before == latest &&
                        api.set_capture_dependencies(stream, &before.node, &kOnceBegun, 1, kReplace) == kSuccess;
  const Status status = launch();
  if (status != kSuccess && overlaps) api.set_capture_dependencies(stream, &before.node, &kUsual, 1, kReplace);
  latest = status == kSuccess ? tail_of(stream) : Tail{};
  return status;
}

}  // namespace tilec::cuda
