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
endif()
if(TILEC_WERROR)
  target_compile_options(tilec_options INTERFACE -Werror)
endif()
if(TILEC_SANITIZE)
  target_compile_options(tilec_options INTERFACE -fsanitize=${TILEC_SANITIZE} -fno-sanitize-recover=all -g1)
  target_link_options(tilec_options INTERFACE -fsanitize=${TILEC_SANITIZE})
endif()

# tilec_library(NAME [INCLUDES folder...] [LINKS target...])
#
# Builds every .cpp file under the current folder as tilec_NAME, and tests/cpp/NAME/*.cpp as NAME_tests.
function(tilec_library name)
  cmake_parse_arguments(arg "" "" "INCLUDES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM arg_INCLUDES PREPEND tilec_)
  add_library(tilec_${name} STATIC ${sources})
  target_link_libraries(tilec_${name} PUBLIC tilec_options ${arg_INCLUDES} ${arg_LINKS})

  file(GLOB test_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cpp/${name}/*.cpp)
  if(TARGET GTest::gmock_main AND test_sources)
    add_executable(${name}_tests ${test_sources})
    target_compile_options(${name}_tests PRIVATE -O0)
    target_compile_definitions(${name}_tests PRIVATE TILEC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(${name}_tests PRIVATE tilec_${name} GTest::gmock_main)
    set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name}_tests)
  endif()
endfunction()
