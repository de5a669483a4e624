# A user's project. With -DCHORUS_URL=... it fetches Chorus, and otherwise it finds an installed one.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(CHORUS_URL)
    include(FetchContent)
    FetchContent_Declare(chorus GIT_REPOSITORY "${CHORUS_URL}" GIT_TAG main)
    FetchContent_MakeAvailable(chorus)
else()
    find_package(chorus 0.1 REQUIRED)
endif()
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE chorus::chorus)
