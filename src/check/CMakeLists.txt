tilec_library(check INCLUDES cpu analysis)

# Tiles are untyped bytes, and the loops over labels must vectorise at -O2.
target_compile_options(tilec_check PRIVATE -fno-strict-aliasing -fopenmp-simd)
