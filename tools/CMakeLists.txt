foreach(tool qkit-compile qkit-opt qkit-run)
  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE qkit::Tools)
  # MLIR's shared library is not where the system looks.
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${tool})
endforeach()

# The wheel has a `qkit` command, and so should a checkout.
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/qkit
  CONTENT "#!/bin/sh\nexec python -m qkit \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
