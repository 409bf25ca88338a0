tilec_library(sim INCLUDES support)
