# tilec_add_build_identity(TARGET folder...)
#
# Defines runtime::build_identity() in TARGET as a hash of the sources under these folders of src/. It is part of every
# cache key, so any change to the compiler starts afresh, while the Python module, libtilec and tilecc from the same
# sources share their entries.
function(tilec_add_build_identity target)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/build_identity.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DVERSION=${PROJECT_VERSION} -DOUTPUT=${output} -P
            ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${sources}
    COMMENT "Hashing the compiler's sources"
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(source IN LISTS SOURCES)
    file(SHA1 ${source} hash)
    string(APPEND hashes ${hash})
  endforeach()
  string(SHA1 identity "${hashes}")
  string(SUBSTRING ${identity} 0 16 identity)
  file(WRITE ${OUTPUT} "namespace tilec::runtime {\nconst char* build_identity() { return \"${VERSION}+${identity}\"; }\n}\n")
endif()
