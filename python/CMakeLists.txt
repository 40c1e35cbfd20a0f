# The Python package's compiled parts. A plain build also assembles the whole package in its own
# python/ folder, ready for PYTHONPATH.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${CMAKE_CURRENT_BINARY_DIR}/voxdnn)

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS binding/*.c)
add_library(voxdnn_binding MODULE ${binding_sources})
target_compile_definitions(voxdnn_binding PRIVATE Py_LIMITED_API=0x030A0000)
# PyTorch's exceptions unwind through the backend's kernels.
target_compile_options(voxdnn_binding PRIVATE -fexceptions)
target_link_libraries(voxdnn_binding PRIVATE voxdnn_static Python::Module)
target_link_options(voxdnn_binding PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(voxdnn_binding PROPERTIES PREFIX "" OUTPUT_NAME _binding SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package}/bin)
file(GLOB members CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/voxdnn voxdnn/*)
list(REMOVE_ITEM members __pycache__)
foreach(member IN LISTS members)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/voxdnn/${member} ${package}/${member} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/voxdnn ${package}/bin/voxdnn SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/_voxdnn_autoload.py
     ${CMAKE_CURRENT_BINARY_DIR}/_voxdnn_autoload.py SYMBOLIC)
# The entry point of pyproject.toml, where PyTorch looks for an installed package's.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/voxdnn.egg-info)
file(WRITE ${metadata}/PKG-INFO "Name: voxdnn\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch.backends]\nvoxdnn = _voxdnn_autoload:autoload\n")

install(FILES _voxdnn_autoload.py DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS voxdnn_binding DESTINATION voxdnn COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS voxdnn_command DESTINATION voxdnn/bin COMPONENT python EXCLUDE_FROM_ALL)

if(VOXDNN_TESTS)
  add_test(NAME python COMMAND Python::Interpreter -m pytest -p no:cacheprovider
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES COST 300
                       ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
endif()
