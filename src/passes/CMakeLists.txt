tilec_library(passes INCLUDES ir analysis)
