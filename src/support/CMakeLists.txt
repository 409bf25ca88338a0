tilec_library(support LINKS fmt::fmt Threads::Threads)
