cmake_minimum_required(VERSION 3.15)
project(heat Fortran)

find_package(OpenMP REQUIRED)
find_package(pyroctx REQUIRED)
add_executable(heat heat.f90)
target_link_libraries(heat PRIVATE pyroctx::fortran OpenMP::OpenMP_Fortran)
