# find_package(pyroctx) defines these targets:
#
#   pyroctx::marks    pyroctx_marks.h, for C and C++. The binary does not depend on pyroctx.
#   pyroctx::fortran  the module `pyroctx`, if the project has enabled Fortran. Nor does this one.
#   pyroctx::library  pyroctx.h and libpyroctx.so, unless pyroctx was installed as pure Python.

get_filename_component(_pyroctx_hooks "${CMAKE_CURRENT_LIST_DIR}/../hooks" REALPATH)

if(NOT TARGET pyroctx::marks)
  add_library(pyroctx::marks INTERFACE IMPORTED)
  set_target_properties(pyroctx::marks PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_pyroctx_hooks}/include"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()

if(NOT TARGET pyroctx::library AND EXISTS "${_pyroctx_hooks}/libpyroctx.so")
  add_library(pyroctx::library SHARED IMPORTED)
  set_target_properties(pyroctx::library PROPERTIES
    IMPORTED_LOCATION "${_pyroctx_hooks}/libpyroctx.so"
    IMPORTED_SONAME libpyroctx.so
    INTERFACE_INCLUDE_DIRECTORIES "${_pyroctx_hooks}/include")
endif()

# The project's own compiler builds it, since a .mod file suits one compiler only.
if(NOT TARGET pyroctx::fortran AND CMAKE_Fortran_COMPILER_LOADED)
  if(NOT CMAKE_C_COMPILER_LOADED)
    enable_language(C)
  endif()
  add_library(pyroctx_fortran STATIC EXCLUDE_FROM_ALL
    "${_pyroctx_hooks}/include/pyroctx.F90" "${_pyroctx_hooks}/include/pyroctx_fortran.c")
  set_target_properties(pyroctx_fortran PROPERTIES
    C_STANDARD 99
    C_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON
    Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/pyroctx_fortran"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/pyroctx_fortran"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
  add_library(pyroctx::fortran ALIAS pyroctx_fortran)
endif()

unset(_pyroctx_hooks)
