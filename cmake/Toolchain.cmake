# Finds LLVM 22 before the project starts, so that its clang can be the default compiler.

function(qkit_lacks what)
  message(FATAL_ERROR
    "qkit needs LLVM, MLIR and clang 22, but ${what}. On Debian or Ubuntu, run:\n"
    "  apt install libmlir-22-dev mlir-22-tools llvm-22-dev clang-22 lld-22 libzstd-dev zlib1g-dev\n"
    "Elsewhere, set the environment variable LLVM_PREFIX to the folder that they are installed in.")
endfunction()

function(qkit_find_llvm result)
  set(prefix "$ENV{LLVM_PREFIX}")
  if(NOT prefix)
    find_program(config NAMES llvm-config-22 llvm-config HINTS /usr/lib/llvm-22/bin NO_CACHE)
    if(NOT config)
      qkit_lacks("there is no llvm-config")
    endif()
    execute_process(COMMAND ${config} --prefix
      OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  foreach(tool llvm-config mlir-tblgen clang++)
    if(NOT EXISTS ${prefix}/bin/${tool})
      qkit_lacks("there is no ${prefix}/bin/${tool}")
    endif()
  endforeach()
  execute_process(COMMAND ${prefix}/bin/llvm-config --version
    OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT version MATCHES "^22\\.")
    qkit_lacks("${prefix} has version ${version}")
  endif()
  set(${result} ${prefix} CACHE PATH "Where LLVM, MLIR and clang 22 are installed")
endfunction()

if(NOT QKIT_LLVM_PREFIX)
  qkit_find_llvm(QKIT_LLVM_PREFIX)
endif()

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER ${QKIT_LLVM_PREFIX}/bin/clang CACHE FILEPATH "The C compiler")
  set(CMAKE_CXX_COMPILER ${QKIT_LLVM_PREFIX}/bin/clang++ CACHE FILEPATH "The C++ compiler")
  if(EXISTS ${QKIT_LLVM_PREFIX}/bin/ld.lld)
    set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld)
    set(CMAKE_MODULE_LINKER_FLAGS_INIT -fuse-ld=lld)
  endif()
endif()
