find_package(PNG REQUIRED)

add_library(chorus_example_support STATIC support/codec.cpp support/example.cpp support/gaussian.cpp support/inputs.cpp
            support/picture.cpp support/y4m.cpp)
target_include_directories(chorus_example_support PUBLIC . "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(chorus_example_support PUBLIC fmt::fmt PRIVATE PNG::PNG Threads::Threads)

foreach(name IN ITEMS vadd blur mandelbrot genetic nbody heat histogram video search)
    add_executable(chorus-example-${name} ${name}.cpp)
    target_link_libraries(chorus-example-${name} PRIVATE chorus_example_support chorus::chorus)
    configure_file(${name}.cl "${PROJECT_BINARY_DIR}/share/chorus/${name}.cl" COPYONLY)
endforeach()
