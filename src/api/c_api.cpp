#include "tilec/c_api.h"

#include <fmt/core.h>

#include "api/kernel.h"

struct tilec_module {
  std::shared_ptr<tilec::api::Source> source;
  std::vector<std::string> kernel_names;
};

struct tilec_kernel : tilec::api::Kernel {
  using Kernel::Kernel;
};

namespace {

using namespace tilec;

thread_local std::string last_error;

tilec_status fail(tilec_status status, const char* report) noexcept {
  try {
    last_error = report;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <class Action>
tilec_status guarded(const Action& action) noexcept {
  try {
    action();
    return TILEC_OK;
  } catch (const OutOfResources& error) {
    return fail(TILEC_OUT_OF_RESOURCES, error.what());
  } catch (const LaunchError& error) {
    return fail(TILEC_LAUNCH_ERROR, error.what());
  } catch (const ExecutionError& error) {
    return fail(TILEC_EXECUTION_ERROR, error.what());
  } catch (const Error& error) {
    return fail(TILEC_COMPILE_ERROR, error.what());
  } catch (const std::exception& error) {
    return fail(TILEC_INTERNAL_ERROR, error.what());
  } catch (...) {
    return fail(TILEC_INTERNAL_ERROR, "a callback threw something that is not a std::exception");
  }
}

template <class... Pointers>
void require(const char* function, const Pointers*... pointers) {
  if (((pointers == nullptr) || ...)) throw LaunchError(fmt::format("{} was given a null pointer", function));
}

template <class Load>
tilec_status load_module(const char* function, const char* text, tilec_module** module, const Load& load) {
  return guarded([&] {
    require(function, text, module);
    *module = nullptr;
    auto source = std::make_shared<api::Source>();
    source->module = &load(source->host);
    *module = new tilec_module{source, source->host.kernel_names(*source->module)};
  });
}

}  // namespace

const char* tilec_last_error() { return last_error.c_str(); }

const char* tilec_version() { return runtime::build_identity(); }

tilec_status tilec_module_from_file(const char* path, tilec_module** module) {
  return load_module(
      __func__, path, module, [&](frontend::NativeHost & host) -> auto& { return host.load_file(path); });
}

tilec_status tilec_module_from_string(const char* source, tilec_module** module) {
  return load_module(
      __func__, source, module, [&](frontend::NativeHost & host) -> auto& { return host.load_string(source); });
}

tilec_status tilec_module_define(tilec_module* module, const tilec_argument* value) {
  return guarded([&] {
    require("tilec_module_define", module, value, value != nullptr ? value->name : nullptr);
    if (api::is_tensor(*value)) throw LaunchError(fmt::format("the global `{}` cannot be a tensor", value->name));
    module->source->host.define(*module->source->module, value->name, api::Constants().to_value(*value));
  });
}

const char* tilec_module_kernel_name(const tilec_module* module, size_t index) {
  return module != nullptr && index < module->kernel_names.size() ? module->kernel_names[index].c_str() : nullptr;
}

void tilec_module_free(tilec_module* module) { delete module; }

tilec_status tilec_kernel_from_module(tilec_module* module, const char* name, tilec_kernel** kernel) {
  return guarded([&] {
    require("tilec_kernel_from_module", module, name, kernel);
    *kernel = nullptr;
    *kernel = new tilec_kernel(module->source, name);
  });
}

void tilec_kernel_free(tilec_kernel* kernel) { delete kernel; }

tilec_status tilec_default_device(tilec_device* device) {
  return guarded([&] {
    require("tilec_default_device", device);
    constexpr tilec_device kDevices[] = {TILEC_CUDA, TILEC_CPU, TILEC_SIMULATOR};
    *device = kDevices[static_cast<int>(api::default_selection().device)];
  });
}

tilec_status tilec_meta_integer(const tilec_meta* meta, const char* name, int64_t* value) {
  return guarded([&] {
    require("tilec_meta_integer", meta, name, value);
    const tilec_argument* argument = meta->call.find(name);
    if (argument == nullptr || argument->kind < TILEC_TRUTH || argument->kind > TILEC_UNSIGNED) {
      throw LaunchError(fmt::format("the launch has no integer argument `{}`", name));
    }
    *value = argument->as.integer;
  });
}

tilec_status tilec_launch(tilec_kernel* kernel, const tilec_launch_config* config, const tilec_argument* arguments,
                          size_t count) {
  return guarded([&] {
    require("tilec_launch", kernel, config);
    if (count > 0) require("tilec_launch", arguments);
    kernel->launch(*config, {arguments, count});
  });
}
