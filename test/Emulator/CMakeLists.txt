# Only NVIDIA's header is needed, for the prototypes and the symbol names.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nvidia.cuda_runtime as package; print(*package.__path__)"
  OUTPUT_VARIABLE cuda_runtime_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(QKIT_CUDA_INCLUDE_DIR cuda.h PATHS ${cuda_runtime_package}/include NO_DEFAULT_PATH)
if(NOT QKIT_CUDA_INCLUDE_DIR)
  message(WARNING "Skipping the emulated CUDA driver: it needs cuda.h, from nvidia-cuda-runtime-cu12")
  return()
endif()

add_library(qkit-emulated-cuda SHARED
  BitInstructions.cpp
  CaptureApi.cpp
  ComparisonInstructions.cpp
  Context.cpp
  Control.cpp
  ConversionInstructions.cpp
  Counters.cpp
  DeviceApi.cpp
  DeviceMemory.cpp
  Driver.cpp
  ErrorApi.cpp
  ExchangeInstructions.cpp
  FloatFormat.cpp
  FloatInstructions.cpp
  GraphApi.cpp
  Instructions.cpp
  IntegerInstructions.cpp
  KernelParser.cpp
  Launch.cpp
  Lexer.cpp
  MatrixInstructions.cpp
  MbarrierInstructions.cpp
  Mbarriers.cpp
  MemoryApi.cpp
  MemoryInstructions.cpp
  ModuleApi.cpp
  ModuleParser.cpp
  Names.cpp
  PendingProducts.cpp
  SharedMatrix.cpp
  SharedMemory.cpp
  StateSpace.cpp
  Statement.cpp
  StreamApi.cpp
  TensorMapApi.cpp
  Type.cpp
  Warp.cpp
  WarpgroupInstructions.cpp)
target_include_directories(qkit-emulated-cuda SYSTEM PRIVATE ${QKIT_CUDA_INCLUDE_DIR})
# Tests run whole networks on it, whatever the build type.
target_compile_options(qkit-emulated-cuda PRIVATE -O2)
# Its state must outlive any one client's dlclose.
target_link_options(qkit-emulated-cuda PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
set_target_properties(qkit-emulated-cuda PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
