// tilecc: compiles a kernel from a Python file ahead of time, with neither Python nor a GPU.

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <span>

#include "api/kernel.h"
#include "runtime/files.h"
#include "tilecc/bundle.h"
#include "tilecc/signature.h"

namespace tilec::aot {
namespace {

constexpr const char* kUsage = R"(usage: tilecc FILE.py --kernel NAME --signature SIGNATURE [OPTIONS]
       tilecc FILE.py --list

Writes NAME.ARCH.ptx, .cubin, .json and every other stage of a kernel.

  -n, --kernel NAME       the jit function
  -s, --signature TEXT    an entry for each parameter, such as "*fp32:16,i32,1024": a type, with :16 for an address or
                          a value that is a multiple of 16; tensordesc<fp16[64,64]>; or a constant. A pointer may end in
                          :noalias, if no other argument names its memory, and :large, for 2^31 elements or more
  --arch ARCH[,ARCH...]   default: TRITON_OVERRIDE_ARCH, or sm_90
  -o FOLDER               default: the current one
  --name NAME             of the files and the C functions; default: the kernel's
  -w, --num-warps N       default: 4
  --num-threads N         for a simt kernel; default: 32 for each warp
  --num-stages N          default: 3
  --maxnreg N             the most registers that a thread may use
  --bundle                also write NAME.bundle, the C header NAME.h that launches it, and NAME.c, which embeds it
  --blackwell             use tensor memory and block-scaled dots, which have run only in the simulator
  --no-cubin              stop at PTX, which needs nothing from NVIDIA
  -D NAME=VALUE           give a global a value, in place of what the file says
  -I FOLDER               look for imports here too
  --depfile FILE          list the files that were read, for make or ninja
  --list                  print the file's kernels and their parameters
  --version, --help
)";

class UsageError : public Error {
 public:
  using Error::Error;
};

struct Request {
  std::string file, kernel, name, folder = ".", depfile;
  std::optional<std::string> signature;
  std::vector<int> capabilities;
  std::vector<std::string> definitions, search_paths;
  runtime::KernelOptions options;
  bool bundle = false, blackwell = false, cubin = true, list = false, help = false, version = false;
};

int parse_count(const std::string& option, const std::string& text) {
  const std::optional<frontend::Value> value = parse_constant(text);
  if (!value || !value->is_integer() || value->integer() != static_cast<int>(value->integer())) {
    throw UsageError(fmt::format("{} takes an integer, got '{}'", option, text));
  }
  return static_cast<int>(value->integer());
}

bool set_flag(Request& request, const std::string& option) {
  if (option == "--no-cubin") return request.cubin = false, true;
  bool* flag = option == "--bundle"                   ? &request.bundle
               : option == "--blackwell"              ? &request.blackwell
               : option == "--list"                   ? &request.list
               : option == "--version"                ? &request.version
               : option == "--help" || option == "-h" ? &request.help
                                                      : nullptr;
  if (flag != nullptr) *flag = true;
  return flag != nullptr;
}

/// The spellings of Triton's own tool are taken too.
void set_option(Request& request, const std::string& option, const std::string& value) {
  if (option == "--kernel" || option == "--kernel-name" || option == "-n") {
    request.kernel = value;
  } else if (option == "--signature" || option == "-s") {
    request.signature = value;
  } else if (option == "--arch") {
    for (const std::string_view name : split_list(value)) {
      const int capability = runtime::parse_architecture(name);
      if (std::ranges::count(request.capabilities, capability) == 0) request.capabilities.push_back(capability);
    }
  } else if (option == "-o") {
    request.folder = value;
  } else if (option == "--name" || option == "--out-name") {
    request.name = value;
  } else if (option == "--num-warps" || option == "-w") {
    request.options.num_warps = parse_count(option, value);
  } else if (option == "--num-threads") {
    request.options.num_threads = parse_count(option, value);
  } else if (option == "--num-stages" || option == "-ns") {
    request.options.num_stages = parse_count(option, value);
  } else if (option == "--maxnreg") {
    request.options.max_registers = parse_count(option, value);
  } else if (option == "-D") {
    request.definitions.push_back(value);
  } else if (option == "-I") {
    request.search_paths.push_back(value);
  } else if (option == "--depfile") {
    request.depfile = value;
  } else {
    throw UsageError("unknown option " + option);
  }
}

Request parse_command(std::span<char*> words) {
  Request request;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    if (!word.starts_with('-')) {
      if (!std::exchange(request.file, word).empty()) throw UsageError("one file at a time, and another is " + word);
    } else if (set_flag(request, word)) {
      continue;
    } else if (const size_t equals = word.find('='); word.starts_with("--") && equals != std::string::npos) {
      set_option(request, word.substr(0, equals), word.substr(equals + 1));
    } else if (word.size() > 2 && (word[1] == 'D' || word[1] == 'I')) {
      set_option(request, word.substr(0, 2), word.substr(2));
    } else if (i + 1 < words.size()) {
      set_option(request, word, words[++i]);
    } else {
      throw UsageError(word + " is unknown, or needs a value");
    }
  }
  if (request.capabilities.empty()) request.capabilities.push_back(runtime::overridden_architecture().value_or(90));
  if (request.name.empty()) request.name = request.kernel;
  return request;
}

void define(api::Source& source, const std::string& definition) {
  const size_t equals = definition.find('=');
  const std::optional<frontend::Value> value =
      equals == std::string::npos ? std::nullopt : parse_constant(std::string_view(definition).substr(equals + 1));
  if (!value) throw UsageError("-D takes NAME=VALUE, with a number, True, False, None or 'text', got " + definition);
  source.host.define(*source.module, definition.substr(0, equals), *value);
}

void list_kernels(api::Source& source) {
  for (const std::string& name : source.host.kernel_names(*source.module)) {
    std::string parameters;
    for (const frontend::KernelParameter& parameter : source.host.kernel(*source.module, name).parameters) {
      parameters += (parameters.empty() ? "" : ", ") + parameter.name + (parameter.is_constexpr ? ": constexpr" : "");
    }
    fmt::print("{}({})\n", name, parameters);
  }
}

void write(const std::string& path, std::string_view bytes) {
  if (!runtime::write_file(path, bytes)) throw Error(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

/// Builds for one architecture, and writes the stages.
BundledCode compile_for(int capability, const Request& request, api::Source& source,
                        const frontend::NativeKernel& kernel, const Signature& signature) {
  runtime::Settings settings = runtime::Settings::from_environment();
  settings.optimisations.turn_off(gpu::Optimisation::Persistence);  // A bundle is launched on its own grid.
  settings.blackwell_code = request.blackwell;
  if (!settings.assembler) settings.assembler = cuda::Assembler::Ptxas;  // Its start-up does not matter here.
  const runtime::Destination target{runtime::Device::Cuda, capability, capability};
  frontend::Options lowering = runtime::lowering_options(target, request.options, settings);
  lowering.debug |= kernel.debug;
  const ir::Function written = frontend::lower(source.host, kernel.function, signature.arguments, lowering);
  const runtime::LaunchAnalysis analysis(written, capability);
  const ir::Function function = analysis.specialise(analysis.facts_of(signature.footprints));

  runtime::BuildRequest build{function, request.options,
                              target,   request.cubin ? runtime::Stage::Cubin : runtime::Stage::Ptx,
                              true,     cuda::Assembler::JitLink};
  BundledCode code{capability, runtime::build(build, settings)};
  for (const auto& [extension, bytes] : runtime::to_files(code.usual, build)) {
    write(fmt::format("{}/{}.sm_{}.{}", request.folder, request.name, capability, extension), bytes);
  }
  if (request.bundle && !code.usual.kernel.tensor_maps.empty()) {
    build.use_tensor_maps = false;
    code.without_tensor_maps = runtime::build(build, settings);
  }
  return code;
}

void write_bundle(const Request& request, const Interface& interface, std::vector<BundledCode> codes) {
  const std::string stem = request.folder + '/' + request.name;
  const std::string bundle = bundle_bytes(interface, std::move(codes));
  // Kernels that share a folder may be compiled in parallel, so this must appear whole.
  const std::string loader = request.folder + "/tilec_bundle.h";
  if (runtime::read_file(loader) != loader_text()) {
    write(stem + ".loader", loader_text());
    std::rename((stem + ".loader").c_str(), loader.c_str());
  }
  write(stem + ".bundle", bundle);
  write(stem + ".c", c_source(interface, bundle));
  write(stem + ".h", c_header(interface));
}

void write_depfile(const Request& request, const std::vector<std::string>& inputs) {
  const auto escaped = [](const std::string& path) {
    std::string text;
    for (const char c : path) text += c == ' ' || c == '#' ? std::string{'\\', c} : std::string(c == '$' ? 2 : 1, c);
    return text;
  };
  const std::string first_output = request.bundle ? "h" : fmt::format("sm_{}.ptx", request.capabilities.front());
  std::string rule = escaped(fmt::format("{}/{}.{}", request.folder, request.name, first_output)) + ':';
  for (const std::string& path : inputs) rule += ' ' + escaped(path);
  write(request.depfile, rule + '\n');
}

bool is_identifier(const std::string& name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_allowed);
}

void compile(Request request, api::Source& source) {
  const frontend::NativeKernel kernel = source.host.kernel(*source.module, request.kernel);
  if (!is_identifier(request.name)) throw UsageError("--name must be a C identifier, got " + request.name);
  if (request.bundle && (request.name == "tilec" || request.name.starts_with("tilec_bundle"))) {
    throw UsageError("the loader has the names that " + request.name + " would take, so choose another with --name");
  }
  runtime::KernelOptions& options = request.options;
  if (options.num_threads && !kernel.is_thread_level) throw UsageError("--num-threads is only for a simt kernel");
  if (!options.num_threads && kernel.is_thread_level) options.num_threads = options.threads_of_warps();
  options.validate();
  const Signature signature = parse_signature(*request.signature, kernel);
  Interface interface { request.name, *request.signature, {}, signature.arguments };
  std::ranges::replace_if(
      interface.signature_text, [](unsigned char c) { return std::isspace(c) != 0; }, ' ');
  for (const frontend::KernelParameter& parameter : kernel.parameters)
    interface.parameter_names.push_back(parameter.name);
  std::error_code error;
  std::filesystem::create_directories(request.folder, error);
  if (error) throw Error(fmt::format("cannot make the folder {}: {}", request.folder, error.message()));

  std::vector<BundledCode> codes;
  for (const int capability : request.capabilities) {
    codes.push_back(compile_for(capability, request, source, kernel, signature));
  }
  if (request.bundle) write_bundle(request, interface, std::move(codes));
  if (!request.depfile.empty()) write_depfile(request, source.host.loaded_files());
}

void run(const Request& request) {
  if (request.help) return fmt::print("{}", kUsage);
  if (request.version) return fmt::print("tilecc {}\n", runtime::build_identity());
  if (request.file.empty()) throw UsageError("a Python file is needed");
  if (!request.list && (request.kernel.empty() || !request.signature)) {
    throw UsageError("--kernel and --signature are needed; --list shows the kernels and their parameters");
  }
  api::Source source(request.search_paths);
  source.module = &source.host.load_file(request.file);
  for (const std::string& definition : request.definitions) define(source, definition);
  request.list ? list_kernels(source) : compile(request, source);
}

}  // namespace
}  // namespace tilec::aot

int main(int count, char** words) {
  try {
    tilec::aot::run(tilec::aot::parse_command({words + 1, words + count}));
    return 0;
  } catch (const tilec::aot::UsageError& error) {
    std::fprintf(stderr, "tilecc: %s\nrun `tilecc --help` for the options\n", error.what());
    return 2;
  } catch (const tilec::Error& error) {
    std::fprintf(stderr, "%s%s\n", error.where().file ? "" : "tilecc: error: ", error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilecc: error: %s\n", error.what());
  }
  return 1;
}
