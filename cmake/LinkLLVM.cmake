# Defines how qkit links LLVM and MLIR, for its own build and for those that import it.

add_library(QkitLLVM INTERFACE IMPORTED)
add_library(QkitMLIR INTERFACE IMPORTED)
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
target_include_directories(QkitLLVM INTERFACE ${LLVM_INCLUDE_DIRS})
target_include_directories(QkitMLIR INTERFACE ${MLIR_INCLUDE_DIRS})
