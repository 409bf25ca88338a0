# A project of its own, which uses an installed tilec:
#
#   cmake -S examples/cpp -B example-build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build example-build
cmake_minimum_required(VERSION 3.24)
project(tilec_example LANGUAGES C CXX)

find_package(tilec 0.1 REQUIRED)

# Compiles at run time, through libtilec.
add_executable(run_time run_time.cpp)
target_link_libraries(run_time PRIVATE tilec::tilec ${CMAKE_DL_LIBS})
target_compile_definitions(run_time PRIVATE KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/kernels.py")

# Compiles ahead of time, and needs only NVIDIA's driver when it runs.
tilec_add_kernels(kernels SOURCE kernels.py ARCHITECTURES sm_80 sm_90
                  KERNEL add_kernel SIGNATURE "*fp32:16,*fp32:16,*fp32:16,i32,1024")
add_executable(ahead_of_time ahead_of_time.c)
target_link_libraries(ahead_of_time PRIVATE kernels)
