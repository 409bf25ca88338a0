# tilec_add_kernels(TARGET SOURCE file.py [ARCHITECTURES sm_80 sm_90...] [OPTIONS tilecc-option...]
#                   KERNEL name SIGNATURE "*fp32:16,i32,1024" [NAME c_name] [NUM_WARPS n] [NUM_STAGES n]
#                   [NUM_THREADS n] [KERNEL ...]...)
#
# Compiles kernels ahead of time into TARGET, which is made as a static library unless it exists. Code that links it
# includes "NAME.h", and needs only NVIDIA's driver when it runs. A kernel is compiled again when its file, or one that
# it imports, changes. ARCHITECTURES defaults to sm_80 and sm_90.
function(tilec_add_kernels target)
  # Each KERNEL starts a group, and what comes before the first is shared.
  set(count 0)
  foreach(word IN LISTS ARGN)
    if(word STREQUAL "KERNEL")
      math(EXPR count "${count} + 1")
    endif()
    list(APPEND group_${count} "${word}")
  endforeach()
  cmake_parse_arguments(shared "" "SOURCE" "ARCHITECTURES;OPTIONS" ${group_0})
  if(NOT shared_SOURCE OR count EQUAL 0 OR shared_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tilec_add_kernels(${target}) takes SOURCE, ARCHITECTURES and OPTIONS, then each KERNEL")
  endif()
  if(NOT shared_ARCHITECTURES)
    set(shared_ARCHITECTURES sm_80 sm_90)
  endif()
  list(JOIN shared_ARCHITECTURES "," architectures)
  get_filename_component(source ${shared_SOURCE} ABSOLUTE)

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_kernels)
  if(NOT TARGET ${target})
    add_library(${target} STATIC)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  target_include_directories(${target} PUBLIC ${folder})
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${CMAKE_DL_LIBS})
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${CMAKE_DL_LIBS})

  foreach(index RANGE 1 ${count})
    cmake_parse_arguments(kernel "" "KERNEL;SIGNATURE;NAME;NUM_WARPS;NUM_STAGES;NUM_THREADS" "" ${group_${index}})
    if(NOT kernel_SIGNATURE OR kernel_UNPARSED_ARGUMENTS)
      message(FATAL_ERROR "KERNEL ${kernel_KERNEL} takes SIGNATURE, and optionally NAME and NUM_{WARPS,STAGES,THREADS}")
    endif()
    if(NOT kernel_NAME)
      set(kernel_NAME ${kernel_KERNEL})
    endif()
    set(options ${shared_OPTIONS})
    foreach(count IN ITEMS WARPS STAGES THREADS)
      string(TOLOWER ${count} option)
      if(DEFINED kernel_NUM_${count})
        list(APPEND options --num-${option} ${kernel_NUM_${count}})
      endif()
    endforeach()
    set(stem ${folder}/${kernel_NAME})
    add_custom_command(
      OUTPUT ${stem}.h ${stem}.c ${stem}.bundle
      COMMAND tilec::tilecc ${source} --kernel ${kernel_KERNEL} --signature "${kernel_SIGNATURE}" --name ${kernel_NAME}
              --arch ${architectures} --bundle --depfile ${stem}.d -o ${folder} ${options}
      DEPENDS ${source} tilec::tilecc
      DEPFILE ${stem}.d
      COMMENT "Compiling the kernel ${kernel_NAME}"
      VERBATIM)
    if(NOT CMAKE_C_COMPILER_LOADED)
      set_source_files_properties(${stem}.c PROPERTIES LANGUAGE CXX)
    endif()
    target_sources(${target} PRIVATE ${stem}.h ${stem}.c)
  endforeach()
endfunction()
