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

add_library(QkitLLVM INTERFACE)
add_library(QkitMLIR INTERFACE)
if(QKIT_STATIC_LLVM)
  # The imported targets all depend on the shared LLVM, so name the archives themselves.
  # The linker takes only what is used.
  file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
  list(JOIN llvm_archives "," llvm_archives)
  list(JOIN mlir_archives "," mlir_archives)
  target_link_libraries(QkitLLVM INTERFACE "$<LINK_GROUP:RESCAN,${llvm_archives}>" z zstd)
  target_link_libraries(QkitMLIR INTERFACE "$<LINK_GROUP:RESCAN,${mlir_archives}>" QkitLLVM)
else()
  target_link_libraries(QkitLLVM INTERFACE LLVM)
  target_link_libraries(QkitMLIR INTERFACE MLIR QkitLLVM)
endif()

# add_qkit_library(<name> [MLIR] <source>... [LINK <library>...])
#
# Libraries that use MLIR share one precompiled header.
function(add_qkit_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG MLIR "" LINK)
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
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
