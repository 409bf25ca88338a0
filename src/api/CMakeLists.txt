tilec_library(api INCLUDES runtime)

# libtilec exports the C interface and nothing else.
add_library(tilec SHARED $<TARGET_OBJECTS:tilec_api>)
add_library(tilec::tilec ALIAS tilec)
target_link_libraries(tilec PRIVATE tilec_runtime)
target_link_options(tilec PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(tilec INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(tilec INTERFACE cxx_std_20)
set_target_properties(tilec PROPERTIES LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                       LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(TARGET api_tests)
  add_dependencies(api_tests mock_cuda)
endif()
