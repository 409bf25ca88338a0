# tilecc writes a copy of the bundle loader beside each header, so it carries the text.
file(READ tilecc/tilec_bundle.h loader)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tilecc/tilec_bundle.h)
file(CONFIGURE OUTPUT loader_text.cpp @ONLY CONTENT [[
namespace tilec::aot {
const char* loader_text() { return R"loader(@loader@)loader"; }
}
]])

file(GLOB sources CONFIGURE_DEPENDS tilecc/*.cpp)
add_executable(tilecc ${sources} ${CMAKE_CURRENT_BINARY_DIR}/loader_text.cpp)
add_executable(tilec::tilecc ALIAS tilecc)
target_include_directories(tilecc PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilecc PRIVATE tilec_api)
set_target_properties(tilecc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(SKBUILD)
  install(TARGETS tilecc RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  include(${PROJECT_SOURCE_DIR}/cmake/Package.cmake)
endif()
