cmake_minimum_required(VERSION 3.15)
project(solver CXX)

find_package(pyroctx 0.1 REQUIRED)
add_library(solver SHARED solver.cpp)
target_link_libraries(solver PRIVATE pyroctx::marks)
