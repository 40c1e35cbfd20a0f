# The linker sends these calls through inject.c, in the library's objects too.
vox_add_test(test_faults faults.c inject.c libraries.c memory.c cache.c)
foreach(call malloc calloc realloc posix_memalign strdup strndup dlopen openat write)
  target_link_options(test_faults PRIVATE LINKER:--wrap=${call})
endforeach()
set_target_properties(test_faults PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
set_tests_properties(test_faults PROPERTIES COST 50)

if(TARGET emulator)
  add_dependencies(test_faults emulator)
  add_test(NAME faults_emulated COMMAND test_faults)
  set_tests_properties(faults_emulated PROPERTIES LABELS compiler COST 60 ENVIRONMENT
                       "VOXDNN_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator;CK_INCLUDE_TAGS=gpu")
endif()
