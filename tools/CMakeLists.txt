foreach(tool qkit-compile qkit-lsp-server qkit-opt qkit-run)
  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE qkit::Tools)
  # MLIR's shared library is not where the system looks.
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${tool})
endforeach()

# It must share MLIR with the tool that loads it.
if(NOT QKIT_STATIC_LLVM)
  add_library(QkitPlugin MODULE plugin/Plugin.cpp)
  target_link_libraries(QkitPlugin PRIVATE qkit::Quantizer)
  target_compile_definitions(QkitPlugin PRIVATE QKIT_VERSION="${PROJECT_VERSION}")
  set_target_properties(QkitPlugin PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS QkitPlugin LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# The wheel has a `qkit` command, and so should a checkout.
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/qkit
  CONTENT "#!/bin/sh\nexec python -m qkit \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
