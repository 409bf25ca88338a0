find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN tilec ${sources})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/python)
target_precompile_headers(_core PRIVATE <nanobind/nanobind.h> ${tilec_standard_headers})

file(GLOB libraries ${PROJECT_SOURCE_DIR}/src/*/CMakeLists.txt)
list(TRANSFORM libraries REPLACE "^.*/src/([^/]+)/CMakeLists.txt$" "tilec_\\1")
target_link_libraries(_core PRIVATE ${libraries})

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tilec)
else()
  # A development build is used in place, with PYTHONPATH=python.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tilec)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/bin/tilec @ONLY CONTENT [[#!/bin/sh
export PYTHONPATH="@PROJECT_SOURCE_DIR@/python${PYTHONPATH:+:$PYTHONPATH}"
exec "@Python_EXECUTABLE@" -m tilec "$@"
]])
  file(CHMOD ${PROJECT_BINARY_DIR}/bin/tilec PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
       WORLD_READ WORLD_EXECUTE)
endif()
