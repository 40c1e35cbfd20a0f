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
find_package(Threads REQUIRED)

set(source_root ${PROJECT_SOURCE_DIR}/dnn/src)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS dnn/src/*.c)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS dnn/src/*.cu dnn/src/*.cuh)

include(cmake/wgmma.cmake)
vox_write_wgmma(${generated}/cuda/kernel/wgmma.cuh)
list(APPEND kernels ${generated}/cuda/kernel/wgmma.cuh)
add_custom_command(
  OUTPUT ${generated}/sources.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" "-DROOTS=${source_root};${generated}"
          -DOUTPUT=${generated}/sources.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernels} cmake/embed.cmake
  VERBATIM)

# Each "const vox_algorithm NAME =" under a folder joins that folder's NULL-terminated list.
set(packs "#include \"voxdnn/algorithm.h\"\n")
foreach(folder common cpu cuda)
  file(GLOB_RECURSE files dnn/src/${folder}/*.c)
  set(members "")
  foreach(file IN LISTS files)
    file(STRINGS ${file} lines REGEX "^const vox_algorithm [a-z0-9_]+ =")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^const vox_algorithm ([a-z0-9_]+) =.*" "\\1" name "${line}")
      string(APPEND packs "extern const vox_algorithm ${name};\n")
      string(APPEND members "&${name}, ")
    endforeach()
  endforeach()
  string(APPEND packs "const vox_algorithm *const vox_${folder}_algorithms[] = {${members}0};\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/packs.c CONTENT "${packs}" @ONLY)

add_library(voxdnn_objects OBJECT ${sources} ${generated}/sources.c ${generated}/packs.c)
target_include_directories(voxdnn_objects PUBLIC dnn/include dnn/src)
target_compile_definitions(voxdnn_objects PRIVATE VOX_VERSION="${PROJECT_VERSION}")
target_link_libraries(voxdnn_objects PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
