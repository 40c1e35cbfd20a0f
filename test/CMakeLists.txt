# Each test_NAME.c is a Check program, and each folder with a CMakeLists.txt adds its own targets.
# Check is linked statically, so that the programs can be copied to a machine with a GPU.
find_package(PkgConfig REQUIRED)
pkg_check_modules(CHECK REQUIRED check)
find_library(CHECK_LIBRARY NAMES libcheck_pic.a libcheck.a REQUIRED)
if(subunit IN_LIST CHECK_STATIC_LIBRARIES)
  find_library(SUBUNIT_LIBRARY libsubunit.a REQUIRED)
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(voxdnn_test_support STATIC ${support})
target_include_directories(voxdnn_test_support PUBLIC .)
target_compile_definitions(voxdnn_test_support PUBLIC VOX_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           VOX_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(voxdnn_test_support PUBLIC voxdnn_objects ${CHECK_LIBRARY} ${SUBUNIT_LIBRARY}
                      rt)

# A Check program and its CTest entry. The sources define vox_test_suite (support/test.h).
function(vox_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE voxdnn_objects voxdnn_test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

file(GLOB programs CONFIGURE_DEPENDS test_*.c)
foreach(program IN LISTS programs)
  cmake_path(GET program STEM name)
  vox_add_test(${name} ${program})
endforeach()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# CTest starts the entries of highest COST first, so that no long one is left to run alone.
set_tests_properties(test_accuracy test_compilers test_described test_harness test_soak
                     PROPERTIES COST 50)

# The label "compiler" marks tests whose time goes to compiling kernels.
set_tests_properties(test_described test_compilers PROPERTIES LABELS compiler)
set(oldest_nvrtc ${PROJECT_BINARY_DIR}/oldest-nvrtc/nvidia/cuda_nvrtc/lib) # scripts/test puts it there
set_tests_properties(test_compilers PROPERTIES ENVIRONMENT VOXDNN_TEST_NVRTC_12=${oldest_nvrtc})
add_test(NAME compilers_oldest COMMAND test_compilers)
set_tests_properties(compilers_oldest PROPERTIES LABELS compiler COST 50
                     REQUIRED_FILES ${oldest_nvrtc}/libnvrtc.so.12
                     ENVIRONMENT VOXDNN_LIBRARY_PATH=${oldest_nvrtc})
function(vox_add_harness_run name)
  list(TRANSFORM ARGN PREPEND VOXDNN_ OUTPUT_VARIABLE settings)
  add_test(NAME ${name} COMMAND test_harness)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${settings}" LABELS compiler COST 100)
endfunction()
foreach(device sm_80 sm_90 sm_120)
  vox_add_harness_run(harness_${device} TEST_DEVICE=${device} TEST_SETS=2 TEST_SIZES=1)
  set_tests_properties(harness_${device} PROPERTIES SKIP_RETURN_CODE 77) # with no NVRTC
endforeach()
# The GPU cases of test_NAME. With no code for skipping, a run of nothing fails.
function(vox_add_emulated_run name)
  add_dependencies(test_${name} emulator)
  add_test(NAME ${name}_emulated COMMAND test_${name})
  set_tests_properties(${name}_emulated PROPERTIES LABELS compiler COST 60 ENVIRONMENT
    "VOXDNN_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator;CK_INCLUDE_TAGS=gpu;${ARGN}")
endfunction()
if(TARGET emulator)
  add_dependencies(test_harness emulator)
  vox_add_harness_run(harness_emulated LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator TEST_DEVICE=cuda
                      TEST_SETS=2 TEST_SIZES=2 TEST_TERMS=1000000)
  foreach(name accuracy non_finite)
    vox_add_emulated_run(${name} VOXDNN_TEST_TERMS=40000)
  endforeach()
  vox_add_emulated_run(norm)
  vox_add_emulated_run(norm_harness VOXDNN_TEST_SETS=2 VOXDNN_TEST_TERMS=20000)
  foreach(name chanwise relayout rolling rolling_gradient tiled)
    vox_add_emulated_run(${name} VOXDNN_TEST_TERMS=20000000)
  endforeach()
  # The emulated driver has the fault of Blackwell's, in the tensor maps that chanwise makes.
  vox_add_harness_run(blackwell_emulated LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator TEST_DEVICE=cuda
                      EMULATOR_SM=120 TEST_ALGO=chanwise TEST_PASS=fwd
                      TEST_PROBLEMS=${CMAKE_CURRENT_SOURCE_DIR}/fixtures/small-views.txt)
endif()

# Too large for most machines, so it is there only for `ctest -C huge -L huge`.
add_test(NAME hard_cases_huge COMMAND test_hard_cases CONFIGURATIONS huge)
set_tests_properties(hard_cases_huge PROPERTIES ENVIRONMENT VOXDNN_TEST_HUGE=1 LABELS huge)

add_dependencies(test_selection test_harness)
add_dependencies(test_cpu voxdnn_shared)
if(TARGET voxdnn_command)
  add_dependencies(test_command voxdnn_command)
endif()
