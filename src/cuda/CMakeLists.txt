tilec_library(cuda INCLUDES support LINKS ${CMAKE_DL_LIBS})

# Where a toolkit is at hand, a test holds our declarations of the driver against its header.
if(TARGET cuda_tests)
  find_path(TILEC_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
  if(TILEC_CUDA_INCLUDE)
    target_include_directories(cuda_tests SYSTEM PRIVATE ${TILEC_CUDA_INCLUDE})
  endif()
endif()
