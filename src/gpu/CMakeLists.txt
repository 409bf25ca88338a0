tilec_library(gpu INCLUDES ir analysis passes sim)
