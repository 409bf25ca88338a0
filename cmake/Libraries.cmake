# Flags shared by everything that the project compiles.
add_library(tilec_options INTERFACE)
target_include_directories(tilec_options INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
# Contraction stays off so that the CPU executor and the simulator round where the source says they do.
target_compile_options(tilec_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                                               -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports these inside libstdc++'s own string and vector code.
  target_compile_options(tilec_options INTERFACE -Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds
                                                 -Wno-stringop-overflow -Wno-stringop-overread)
  # Lets ccache see which precompiled header a file uses.
  target_compile_options(tilec_options INTERFACE -fpch-preprocess)
endif()
if(TILEC_WERROR)
  target_compile_options(tilec_options INTERFACE -Werror)
endif()
if(TILEC_SANITIZE)
  target_compile_options(tilec_options INTERFACE -fsanitize=${TILEC_SANITIZE} -fno-sanitize-recover=all -g1)
  target_link_options(tilec_options INTERFACE -fsanitize=${TILEC_SANITIZE})
endif()

# Reading the standard headers is two fifths of the work of compiling a file, so it is done once for each set of flags.
set(tilec_standard_headers <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <cstring> <deque> <filesystem>
                           <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread>
                           <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h>)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
function(tilec_header_set name)
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE tilec_options fmt::fmt)
  target_precompile_headers(${name} PRIVATE ${tilec_standard_headers} ${ARGN})
endfunction()
tilec_header_set(tilec_library_headers)
if(TARGET GTest::gmock_main)
  tilec_header_set(tilec_test_headers <gmock/gmock.h> <gtest/gtest.h>)
  target_compile_options(tilec_test_headers PRIVATE -O0)
  target_link_libraries(tilec_test_headers PRIVATE GTest::gmock_main)
endif()

# tilec_library(NAME [INCLUDES folder...] [LINKS target...] [OPTIONS flag...])
#
# Builds every .cpp file under the current folder as tilec_NAME, and tests/cpp/NAME/*.cpp as NAME_tests.
function(tilec_library name)
  cmake_parse_arguments(arg "" "" "INCLUDES;LINKS;OPTIONS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM arg_INCLUDES PREPEND tilec_)
  add_library(tilec_${name} STATIC ${sources})
  target_link_libraries(tilec_${name} PUBLIC tilec_options ${arg_INCLUDES} ${arg_LINKS})
  if(arg_OPTIONS)
    target_compile_options(tilec_${name} PRIVATE ${arg_OPTIONS})
    target_precompile_headers(tilec_${name} PRIVATE ${tilec_standard_headers})
  else()
    target_precompile_headers(tilec_${name} REUSE_FROM tilec_library_headers)
  endif()

  file(GLOB test_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cpp/${name}/*.cpp)
  if(TARGET GTest::gmock_main AND test_sources)
    add_executable(${name}_tests ${test_sources})
    target_compile_options(${name}_tests PRIVATE -O0 -fPIC)  # As the headers were.
    target_precompile_headers(${name}_tests REUSE_FROM tilec_test_headers)
    target_compile_definitions(${name}_tests PRIVATE TILEC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(${name}_tests PRIVATE tilec_${name} GTest::gmock_main)
    set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name}_tests)
  endif()
endfunction()
