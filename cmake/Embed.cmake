# Puts files, and the runtime's core as bitcode, inside the compiler.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${input} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(WRITE ${output} "${bytes}\n")
  return()
endif()

# Only LLVM's own clang writes bitcode that this LLVM is sure to read.
find_program(QKIT_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

# qkit_embed_file(<target> <name> <file>)
#
# Lets the target include "<name>.inc", which lists the file's bytes.
function(qkit_embed_file target name file)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  add_custom_command(OUTPUT ${folder}/${name}.inc
    COMMAND ${CMAKE_COMMAND} -Dinput=${file} -Doutput=${folder}/${name}.inc
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} VERBATIM)
  target_sources(${target} PRIVATE ${folder}/${name}.inc)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# qkit_embed_bitcode(<target> <name> <architecture> <source>...)
#
# The same, with the bitcode of freestanding sources.
function(qkit_embed_bitcode target name architecture)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  list(JOIN ARGN "" includes)
  file(GENERATE OUTPUT ${stem}.cpp CONTENT "${includes}")
  if(architecture STREQUAL aarch64)
    set(flags -mno-outline-atomics)
  endif()
  add_custom_command(OUTPUT ${stem}.bc
    COMMAND ${QKIT_CLANG} --target=${architecture}-unknown-linux-gnu -std=c++20 -O2 -fPIC ${flags}
            -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -fno-stack-protector
            -ffile-prefix-map=${CMAKE_CURRENT_BINARY_DIR}/= -I${PROJECT_SOURCE_DIR}/include
            -MD -MF ${stem}.d -emit-llvm -c ${stem}.cpp -o ${stem}.bc
    DEPENDS ${stem}.cpp DEPFILE ${stem}.d VERBATIM)
  qkit_embed_file(${target} ${name} ${stem}.bc)
endfunction()
