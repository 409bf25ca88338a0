tilec_library(analysis INCLUDES ir)
