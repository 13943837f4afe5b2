find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  Development.SABIModule)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# With nanobind's runtime in a package of its own, one module serves every Python from 3.11 on.
nanobind_add_module(_native BACKEND_MODULE nanobind_backend STABLE_ABI_VERSION 3.11
  NB_SUPPRESS_WARNINGS
  bindings/Builder.cpp
  bindings/Conversions.cpp
  bindings/Gpu.cpp
  bindings/Graph.cpp
  bindings/Module.cpp
  bindings/NativeCall.cpp
  bindings/Numerics.cpp
  bindings/Quantizer.cpp
  bindings/State.cpp
  bindings/Tables.cpp)
target_link_libraries(_native PRIVATE qkit::Quantizer qkit::Tools)

if(SKBUILD)
  target_link_options(_native PRIVATE
    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:--gc-sections LINKER:-z,nodelete)
  install(TARGETS _native LIBRARY DESTINATION qkit COMPONENT wheel)
  include(Notices)
elseif(QKIT_SANITIZERS)
  # A plain Python cannot load this module, so it must not replace the one in the checkout.
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/qkit)
else()
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/qkit)
endif()
