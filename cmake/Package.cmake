# Lets find_package(qkit) find this build, and what `cmake --install` makes of it.

include(CMakePackageConfigHelpers)
configure_file(cmake/qkitConfig.cmake.in qkitConfig.cmake @ONLY)
configure_file(cmake/LinkLLVM.cmake LinkLLVM.cmake COPYONLY)
write_basic_package_version_file(qkitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
export(EXPORT qkitTargets NAMESPACE qkit:: FILE ${PROJECT_BINARY_DIR}/qkitTargets.cmake)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/qkit)
install(EXPORT qkitTargets NAMESPACE qkit:: DESTINATION ${package})
install(FILES
  ${PROJECT_BINARY_DIR}/LinkLLVM.cmake
  ${PROJECT_BINARY_DIR}/qkitConfig.cmake
  ${PROJECT_BINARY_DIR}/qkitConfigVersion.cmake
  DESTINATION ${package})
install(DIRECTORY include/qkit ${PROJECT_BINARY_DIR}/include/qkit TYPE INCLUDE
  FILES_MATCHING REGEX "\\.(h|td|def|h\\.inc)$" PATTERN CMakeFiles EXCLUDE)
