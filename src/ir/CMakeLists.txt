tilec_library(ir INCLUDES support)
