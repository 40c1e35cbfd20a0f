# libFuzzer targets, built when the library has its coverage counters. scripts/fuzz runs them.
if(NOT VOXDNN_SANITIZE MATCHES fuzzer-no-link)
  return()
endif()

# No parser runs the CPU's kernels, and instrumenting their unrolled loops takes many minutes.
file(GLOB cpu_kernels ${source_root}/cpu/kernels/*.c)
set_source_files_properties(${cpu_kernels} TARGET_DIRECTORY voxdnn_objects
                            PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O0")

add_custom_target(fuzzers)
foreach(name problem problem_file policy cache_entry tuning_table multiplier)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE voxdnn_objects)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
target_sources(fuzz_problem_file PRIVATE ${PROJECT_SOURCE_DIR}/tools/problem_file.c
                                         ${PROJECT_SOURCE_DIR}/tools/message.c)
target_include_directories(fuzz_problem_file PRIVATE ${PROJECT_SOURCE_DIR}/tools ${source_root}/base)
