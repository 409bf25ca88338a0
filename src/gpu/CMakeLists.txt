tilec_library(gpu INCLUDES ir)
