include_directories(${PROJECT_SOURCE_DIR}/lib)

add_executable(qkit-run-guarded RunGuarded.cpp)
target_link_libraries(qkit-run-guarded PRIVATE qkit::Tools)

add_executable(qkit-stress StressRuntime.cpp)
target_link_libraries(qkit-stress PRIVATE qkit::Runtime)

if(QKIT_SANITIZERS MATCHES fuzzer)
  # With the one file of the tools that it needs, the fuzzer builds without MLIR.
  add_executable(qkit-fuzz FuzzReaders.cpp ${PROJECT_SOURCE_DIR}/lib/Tools/Npy.cpp)
  target_link_options(qkit-fuzz PRIVATE -fsanitize=fuzzer)
  # CI builds these libraries afresh for the fuzzer alone, and most of that time is LLVM's headers.
  target_precompile_headers(QkitSupport PRIVATE ${PROJECT_SOURCE_DIR}/include/qkit/Support/Files.h)
  target_precompile_headers(QkitNumerics REUSE_FROM QkitSupport)
else()
  # This build of it is for warnings and clang-tidy.
  add_library(qkit-fuzz OBJECT FuzzReaders.cpp)
endif()
target_link_libraries(qkit-fuzz PRIVATE qkit::Numerics)
