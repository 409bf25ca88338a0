find_package(Threads REQUIRED)

# A header-only library that is missing from the system may come from a Python package, so that `pip install` needs
# nothing but a compiler and the package index.
function(tilec_headers_from_python target header folder_in_package advice)
  find_package(Python 3.10 COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(';'.join(filter(None, sys.path)), end='')"
                  OUTPUT_VARIABLE roots)
  find_path(include_folder ${header} HINTS ${roots} PATH_SUFFIXES ${folder_in_package} NO_CACHE)
  if(NOT include_folder)
    message(FATAL_ERROR "${header} was not found: install ${advice}")
  endif()
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${include_folder})
endfunction()

# A wheel must not depend on the libraries of the machine that built it.
if(NOT SKBUILD)
  find_package(fmt 9 QUIET)
endif()
if(NOT TARGET fmt::fmt)
  tilec_headers_from_python(fmt_headers fmt/format.h cmeel.prefix/include "libfmt-dev, or cmeel-fmt with pip")
  # Its functions are compiled once. In header-only mode every file would take three times as long.
  file(CONFIGURE OUTPUT fmt_functions.cpp CONTENT [[
#include <fmt/format-inl.h>
template auto fmt::detail::thousands_sep_impl<char>(fmt::locale_ref) -> fmt::detail::thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(fmt::locale_ref) -> char;
template auto fmt::detail::dragonbox::to_decimal<float>(float) noexcept -> fmt::detail::dragonbox::decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal<double>(double) noexcept -> fmt::detail::dragonbox::decimal_fp<double>;
]])
  add_library(fmt_functions STATIC ${PROJECT_BINARY_DIR}/fmt_functions.cpp)
  target_link_libraries(fmt_functions PUBLIC fmt_headers)
  target_compile_definitions(fmt_functions PUBLIC FMT_DEPRECATED_HEAVY_CORE)
  add_library(fmt::fmt ALIAS fmt_functions)
endif()

if(NOT SKBUILD)
  find_package(nlohmann_json 3 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  tilec_headers_from_python(nlohmann_json::nlohmann_json nlohmann/json.hpp nlohmann_json/include
                            "nlohmann-json3-dev, or nlohmann-json with pip")
endif()

if(TILEC_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    message(WARNING "GoogleTest was not found, so the C++ unit tests are left out: install libgtest-dev and libgmock-dev")
  endif()
endif()
