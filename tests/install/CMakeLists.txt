# A user's project, which knows Tiercel only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES CXX)
find_package(Tiercel 0.1 REQUIRED)
add_executable(classify ../../examples/classify.cc)
target_link_libraries(classify PRIVATE tiercel::picture)
