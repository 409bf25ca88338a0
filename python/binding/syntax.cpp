#include <string>

#include "binding/module.h"
#include "syntax/parse.h"

namespace tilec::python {
namespace {

namespace nb = nanobind;

const Binding kBinding("syntax", [](nb::module_& module) {
  module.def("dump", [](const char* path, const nb::bytes& source) {
    const std::string text =
        syntax::dump(syntax::parse_module(syntax::decode_source(path, {source.c_str(), source.size()})));
    return nb::str(text.data(), text.size());
  });
});

}  // namespace
}  // namespace tilec::python
