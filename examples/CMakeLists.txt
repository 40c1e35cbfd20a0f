# A project of its own, built against an installed voxdnn:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.22)
project(voxdnn_examples LANGUAGES C)
find_package(voxdnn REQUIRED)
enable_testing()

file(GLOB sources *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE voxdnn::voxdnn m)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_executable(tiny_runtime_static tiny_runtime.c)
target_link_libraries(tiny_runtime_static PRIVATE voxdnn::voxdnn_static)
add_test(NAME tiny_runtime_static COMMAND tiny_runtime_static)
