cmake_minimum_required(VERSION 3.18)
project(kiln_example C)

find_package(kiln REQUIRED CONFIG HINTS "${CMAKE_CURRENT_LIST_DIR}/..")

add_executable(example example.c)
target_link_libraries(example PRIVATE kiln::kiln)
