tilec_library(cpu INCLUDES ir sim LINKS Threads::Threads)

# Tiles are untyped bytes, and the element loops must vectorise at -O2.
target_compile_options(tilec_cpu PRIVATE -fno-strict-aliasing -fopenmp-simd -fno-math-errno -fno-trapping-math)
set_source_files_properties(elements/multiply.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(elements/libdevice_rounding.cpp PROPERTIES COMPILE_OPTIONS "-frounding-math;-ftrapping-math")
