# Part of Chorus's build, or a project of its own against an installed Chorus.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.25)
    project(chorus-examples CXX)
    find_package(chorus REQUIRED)
    find_package(fmt REQUIRED)
    find_package(Threads REQUIRED)
    set(CMAKE_CXX_STANDARD 20)
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()
find_package(PNG REQUIRED)

add_library(chorus_example_support STATIC support/codec.cpp support/example.cpp support/gaussian.cpp support/inputs.cpp
            support/picture.cpp support/y4m.cpp)
target_include_directories(chorus_example_support PUBLIC . $<TARGET_PROPERTY:chorus::chorus,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(chorus_example_support PUBLIC fmt::fmt PRIVATE PNG::PNG Threads::Threads)

foreach(name IN ITEMS vadd blur mandelbrot genetic nbody heat histogram video search)
    add_executable(chorus-example-${name} ${name}.cpp)
    target_link_libraries(chorus-example-${name} PRIVATE chorus_example_support chorus::chorus)
    configure_file(${name}.cl "${PROJECT_BINARY_DIR}/share/chorus/${name}.cl" COPYONLY)
endforeach()
