#pragma once

// Writes bundles, whose format and loader are in tilec_bundle.h, and the C that goes with them.

#include <cstdint>
#include <string>
#include <vector>

#include "frontend/lower.h"
#include "runtime/build.h"

namespace tilec::aot {

/// A kernel for one architecture.
struct BundledCode {
  int capability = 0;
  runtime::Build usual;
  runtime::Build without_tensor_maps;  ///< Only if `usual` has tensor maps.
};

/// What a program sees of a bundled kernel.
struct Interface {
  std::string name;  ///< A C identifier.
  std::string signature_text;
  std::vector<std::string> parameter_names;
  std::vector<frontend::Argument> arguments;

  /// Ties a header to the bundles that it can launch.
  uint64_t id() const;
};

std::string bundle_bytes(const Interface& interface, std::vector<BundledCode> codes);

/// NAME.h: the typed functions that load and launch the bundle.
std::string c_header(const Interface& interface);

/// NAME.c: the bundle as an array, for programs that would rather not find a file.
std::string c_source(const Interface& interface, const std::string& bundle);

/// The text of tilec_bundle.h.
const char* loader_text();

}  // namespace tilec::aot
