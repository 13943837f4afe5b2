foreach(tool qkit-compile qkit-opt qkit-run)
  add_executable(${tool} ${tool}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE QkitTools)
endforeach()
