# Gives the library tilec::tilec, the compiler tilec::tilecc and the function tilec_add_kernels.
include(${CMAKE_CURRENT_LIST_DIR}/tilecTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tilecKernels.cmake)
