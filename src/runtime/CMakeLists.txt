tilec_library(runtime INCLUDES frontend gpu sim cpu check cuda LINKS nlohmann_json::nlohmann_json)
include(${PROJECT_SOURCE_DIR}/cmake/BuildIdentity.cmake)
tilec_add_build_identity(tilec_runtime support ir analysis passes gpu cuda runtime)

if(TILEC_BUILD_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/mock_cuda mock_cuda)
endif()
