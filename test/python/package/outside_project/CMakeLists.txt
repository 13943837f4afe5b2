cmake_minimum_required(VERSION 3.25)
# MLIR's package configuration needs C.
project(count-layers LANGUAGES C CXX)

find_package(qkit 0.1 REQUIRED)

add_executable(count-layers CountLayers.cpp)
target_link_libraries(count-layers PRIVATE qkit::Pipelines)
