include(TableGen)
include(AddLLVM)
include(AddMLIR)

# TableGen reads these directory properties too.
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers
  # Scales and folded constants must get the same bits on every host.
  -ffp-contract=off
  -ffunction-sections -fdata-sections
  $<$<CXX_COMPILER_ID:Clang>:-fpch-instantiate-templates>
  # So that ccache can keep the precompiled header.
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# add_qkit_library(<name> [MLIR] <source>... [LINK <library>...])
#
# QkitIR is exported as qkit::IR, and so on. Libraries that use MLIR share one precompiled header.
function(add_qkit_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG MLIR "" LINK)
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_include_directories(${name} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  string(REGEX REPLACE "^Qkit" "" short_name ${name})
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${short_name})
  add_library(qkit::${short_name} ALIAS ${name})
  install(TARGETS ${name} EXPORT qkitTargets)
  if(NOT ARG_MLIR)
    return()
  endif()
  target_link_libraries(${name} PUBLIC QkitMLIR)
  add_dependencies(${name} QkitGeneratedHeaders)
  if(name STREQUAL QkitIR)
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
  else()
    target_precompile_headers(${name} REUSE_FROM QkitIR)
  endif()
endfunction()
