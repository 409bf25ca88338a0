add_library(mock_cuda SHARED mock_cuda.cpp)
target_link_libraries(mock_cuda PRIVATE tilec_sim)
set_target_properties(mock_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
