# Finds all that this build needs, and stops with one message that names whatever is missing.
set(missing "")
set(debian_packages "")
set(fedora_packages "")

macro(vox_need found what debian fedora)
  if(NOT ${found})
    string(APPEND missing "   ${what}\n")
    string(APPEND debian_packages " ${debian}")
    string(APPEND fedora_packages " ${fedora}")
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(OpenMP QUIET)
vox_need(OpenMP_C_FOUND "OpenMP" libomp-dev libomp-devel)

# The compiler's own folders include those of CPATH and CFLAGS.
find_path(XXHASH_INCLUDE_DIR xxhash.h HINTS ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
vox_need(XXHASH_INCLUDE_DIR "xxHash's header" libxxhash-dev xxhash-devel)

if(VOXDNN_COMMAND)
  find_path(JANSSON_INCLUDE_DIR jansson.h HINTS ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
  find_library(JANSSON_LIBRARY NAMES libjansson.a jansson)
  if(JANSSON_INCLUDE_DIR AND JANSSON_LIBRARY)
    set(has_jansson TRUE)
  endif()
  vox_need(has_jansson "jansson, for the command" libjansson-dev jansson-devel)
endif()

if(VOXDNN_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  vox_need(Python_FOUND "Python 3.10 or later, with its headers" python3-dev python3-devel)
endif()

if(VOXDNN_TESTS)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(CHECK QUIET check)
  endif()
  vox_need(CHECK_FOUND "Check and pkg-config, for the tests (or pass -DVOXDNN_TESTS=OFF)"
           "check pkg-config" "check-static pkgconf")
endif()

if(missing)
  message(FATAL_ERROR "voxdnn cannot be built without:\n${missing}"
                      "Install what is missing, and try again:\n"
                      "   Debian, Ubuntu: sudo apt-get install${debian_packages}\n"
                      "   Fedora:         sudo dnf install${fedora_packages}")
endif()
