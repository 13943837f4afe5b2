cmake_minimum_required(VERSION 3.25)
# MLIR's package configuration needs C.
project(qkit LANGUAGES C CXX)

option(QKIT_STATIC_LLVM "Link LLVM and MLIR statically, as the wheel does" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "qkit needs MLIR 22, but ${MLIR_DIR} is version ${LLVM_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR} ${PROJECT_SOURCE_DIR}/cmake)
include(AddQkit)

add_subdirectory(include/qkit)
add_subdirectory(lib)
add_subdirectory(python)
if(NOT SKBUILD)
  add_subdirectory(tools)
  add_subdirectory(test)
endif()
