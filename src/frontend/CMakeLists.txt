tilec_library(frontend INCLUDES syntax ir)

# The part of the library that is written in the tile language is embedded as one string literal.
file(READ library/standard.py standard_source)
file(CONFIGURE OUTPUT standard_source.inc CONTENT "R\"python(@standard_source@)python\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS library/standard.py)
target_include_directories(tilec_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
