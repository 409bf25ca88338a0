tilec_library(frontend INCLUDES ir)
