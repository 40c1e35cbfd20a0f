# The stand-in libraries, in build/emulator. README.md says how they are used.
find_program(EMULATOR_COMPILER g++)
if(NOT EMULATOR_COMPILER OR NOT CMAKE_C_COMPILER_ID STREQUAL GNU OR CMAKE_CROSSCOMPILING)
  message(STATUS "The GPU emulator needs a native gcc and g++, so it is not built")
  return()
endif()

vox_add_test(test_emulator test_emulator.c)
set(folder ${PROJECT_BINARY_DIR}/emulator)
set_tests_properties(test_emulator PROPERTIES ENVIRONMENT VOXDNN_LIBRARY_PATH=${folder})

add_custom_target(emulator)
add_dependencies(test_emulator emulator)

# Sanitizers cannot follow the fibers' stacks, so these libraries are built without them.
function(add_stand_in name version)
  add_library(emulated_${name} SHARED ${ARGN})
  target_include_directories(emulated_${name} PRIVATE ${PROJECT_SOURCE_DIR}/dnn/include
                             ${PROJECT_SOURCE_DIR}/dnn/src)
  target_compile_options(emulated_${name} PRIVATE -O3 -march=native -fno-sanitize=all
                         -Wno-unused-parameter)
  target_link_libraries(emulated_${name} PRIVATE ${system_libraries})
  set_target_properties(emulated_${name} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
                        INTERPROCEDURAL_OPTIMIZATION ON
                        LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_OPTIONS LINKER:-z,nodelete)
  add_dependencies(emulator emulated_${name})
endfunction()

add_stand_in(cuda 1 copy.c driver.c launch.c matrix.c memory.c module.c process.c queue.c
             synchronise.c tensor_map.c unsupported.c)
add_stand_in(nvrtc 13 nvrtc.c process.c)
target_compile_definitions(emulated_nvrtc PRIVATE EMULATOR_COMPILER="${EMULATOR_COMPILER}"
                           EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                           EMULATOR_DRIVER="$<TARGET_FILE:emulated_cuda>")

# These export none of the vendor's functions, so the vendor algorithms refuse.
add_stand_in(cudnn 9 process.c)
add_stand_in(cublasLt 13 process.c)
