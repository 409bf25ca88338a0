# Tiles are untyped bytes, and the element loops must vectorise at -O2.
tilec_library(cpu INCLUDES ir analysis sim LINKS Threads::Threads
              OPTIONS -fno-strict-aliasing -fopenmp-simd -fno-math-errno -fno-trapping-math)

set_source_files_properties(elements/multiply.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_source_files_properties(elements/libdevice_rounding.cpp PROPERTIES COMPILE_OPTIONS "-frounding-math;-ftrapping-math"
                                                                       SKIP_PRECOMPILE_HEADERS ON)
