# What `cmake --install` puts in place for find_package(tilec).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/tilecKernels.cmake) # For projects that use add_subdirectory instead.

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilec)
install(TARGETS tilec tilecc EXPORT tilec)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tilec DESTINATION include)
install(EXPORT tilec NAMESPACE tilec:: FILE tilecTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tilecConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/tilecConfig.cmake ${CMAKE_CURRENT_LIST_DIR}/tilecKernels.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/tilecConfigVersion.cmake DESTINATION ${package_folder})
