cmake_minimum_required(VERSION 3.22)
project(voxdnn VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE)

option(VOXDNN_COMMAND "Build the voxdnn command (needs jansson)" ON)
option(VOXDNN_PYTHON "Build the Python package (needs the command)" OFF)
option(VOXDNN_TESTS "Build the tests (needs Check)" ${PROJECT_IS_TOP_LEVEL})
set(VOXDNN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(VOXDNN_SANITIZE)
  add_compile_options(-fsanitize=${VOXDNN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${VOXDNN_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/requirements.cmake)
set(system_libraries Threads::Threads OpenMP::OpenMP_C m ${CMAKE_DL_LIBS})

set(source_root ${PROJECT_SOURCE_DIR}/dnn/src)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS dnn/src/*.c)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS dnn/src/*.cu dnn/src/*.cuh)

include(cmake/wgmma.cmake)
vox_write_wgmma(${generated}/cuda/device/wgmma.cuh)
list(APPEND kernels ${generated}/cuda/device/wgmma.cuh)
add_custom_command(
  OUTPUT ${generated}/sources.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" "-DROOTS=${source_root};${generated}"
          -DOUTPUT=${generated}/sources.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernels} cmake/embed.cmake
  VERBATIM)

# The tests link these objects, so that they reach internal functions too.
add_library(voxdnn_objects OBJECT ${sources} ${generated}/sources.c)
target_include_directories(voxdnn_objects PUBLIC dnn/include dnn/src)
target_include_directories(voxdnn_objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR})
target_compile_definitions(voxdnn_objects PRIVATE VOX_VERSION="${PROJECT_VERSION}")
target_link_libraries(voxdnn_objects PUBLIC ${system_libraries})

add_library(voxdnn_shared SHARED $<TARGET_OBJECTS:voxdnn_objects>)
target_link_options(voxdnn_shared PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(voxdnn_shared PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

# The archive holds one object with its hidden symbols made local, so it too exports only the API.
add_custom_command(
  OUTPUT voxdnn.o
  COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:voxdnn_objects> -o voxdnn.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden voxdnn.o
  DEPENDS voxdnn_objects $<TARGET_OBJECTS:voxdnn_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(voxdnn_static STATIC ${PROJECT_BINARY_DIR}/voxdnn.o)

foreach(kind shared static)
  set_target_properties(voxdnn_${kind} PROPERTIES OUTPUT_NAME voxdnn LINKER_LANGUAGE C)
  target_include_directories(voxdnn_${kind} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/dnn/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(voxdnn_${kind} PRIVATE ${system_libraries})
endforeach()
set_target_properties(voxdnn_shared PROPERTIES EXPORT_NAME voxdnn)
add_library(voxdnn::voxdnn ALIAS voxdnn_shared)
add_library(voxdnn::voxdnn_static ALIAS voxdnn_static)
include(cmake/install.cmake)

if(VOXDNN_COMMAND)
  # These two need nothing else of the library, so the command has its own copy.
  file(GLOB command_sources CONFIGURE_DEPENDS tools/*.c dnn/src/base/printable.c dnn/src/base/sheet.c)
  add_executable(voxdnn_command ${command_sources})
  set_target_properties(voxdnn_command PROPERTIES OUTPUT_NAME voxdnn)
  target_include_directories(voxdnn_command PRIVATE dnn/src/base)
  target_include_directories(voxdnn_command SYSTEM PRIVATE ${JANSSON_INCLUDE_DIR})
  target_link_libraries(voxdnn_command PRIVATE voxdnn_static ${JANSSON_LIBRARY})
  install(TARGETS voxdnn_command)
endif()

if(VOXDNN_TESTS)
  # The examples are a project of their own. Compiling them here too puts them before the linters.
  file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
  add_library(voxdnn_examples OBJECT EXCLUDE_FROM_ALL ${examples})
  target_link_libraries(voxdnn_examples PRIVATE voxdnn_shared)

  add_executable(bench_host EXCLUDE_FROM_ALL bench/host.c)
  target_link_libraries(bench_host PRIVATE voxdnn_static)

  add_library(bench_costs MODULE bench/fitting/costs.c)
  target_link_libraries(bench_costs PRIVATE voxdnn_objects)

  enable_testing()
  add_subdirectory(test)
endif()

if(VOXDNN_PYTHON)
  add_subdirectory(python)
endif()
