# Puts the licences of what the wheel links statically beside its own.

set(notices ${SKBUILD_METADATA_DIR}/licenses)

find_file(QKIT_LLVM_LICENSE NAMES copyright LICENSE.TXT NO_DEFAULT_PATH
  PATHS ${QKIT_LLVM_PREFIX} ${QKIT_LLVM_PREFIX}/../../share/doc/llvm-22-dev
  DOC "The licence of LLVM and MLIR, for the wheel")
if(QKIT_LLVM_LICENSE)
  install(FILES ${QKIT_LLVM_LICENSE} DESTINATION ${notices} RENAME LLVM-and-MLIR COMPONENT wheel)
else()
  message(WARNING "Set QKIT_LLVM_LICENSE to LLVM's licence file before you pass this wheel on")
endif()

# Only a release links it statically.
if(QKIT_ZSTD_LICENSE)
  install(FILES ${QKIT_ZSTD_LICENSE} DESTINATION ${notices} RENAME zstd COMPONENT wheel)
endif()

execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.metadata as m; \
print(m.distribution('nanobind').read_text('licenses/LICENSE').strip())"
  OUTPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/nanobind-license COMMAND_ERROR_IS_FATAL ANY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nanobind-license
  DESTINATION ${notices} RENAME nanobind COMPONENT wheel)

# nanobind ships only the headers of robin-map, whose first comment is its licence.
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" "#ifndef" length)
string(SUBSTRING "${header}" 0 ${length} comment)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map-license "${comment}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/robin-map-license
  DESTINATION ${notices} RENAME robin-map COMPONENT wheel)
