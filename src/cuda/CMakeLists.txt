tilec_library(cuda INCLUDES support LINKS ${CMAKE_DL_LIBS})
