tilec_library(cpu INCLUDES ir LINKS Threads::Threads)
