# The libraries, the headers, a CMake package and a pkg-config file. The tree can be moved.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/voxdnn)

install(TARGETS voxdnn_shared voxdnn_static EXPORT voxdnn)
install(DIRECTORY dnn/include/voxdnn TYPE INCLUDE)
install(EXPORT voxdnn NAMESPACE voxdnn:: FILE voxdnn-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(voxdnn-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/voxdnn-config.cmake ${PROJECT_BINARY_DIR}/voxdnn-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/voxdnn.pc.in voxdnn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/voxdnn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
