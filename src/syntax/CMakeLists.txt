tilec_library(syntax INCLUDES support)
