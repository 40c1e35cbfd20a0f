# Defines voxdnn::voxdnn (shared) and voxdnn::voxdnn_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(OpenMP COMPONENTS C)
include(${CMAKE_CURRENT_LIST_DIR}/voxdnn-targets.cmake)
