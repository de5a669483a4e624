find_package(GTest REQUIRED)
find_path(CHORUS_RAPIDCHECK_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(CHORUS_RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_library(chorus_test_support STATIC support/main.cpp support/random_kernel.cpp support/rig.cpp)
target_include_directories(chorus_test_support PUBLIC .)
target_include_directories(chorus_test_support SYSTEM PUBLIC "${CHORUS_RAPIDCHECK_INCLUDE_DIR}")
target_link_libraries(chorus_test_support PUBLIC chorus_internal GTest::gmock "${CHORUS_RAPIDCHECK_LIBRARY}")
target_compile_definitions(chorus_test_support PUBLIC CHORUS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(chorus_test_support PUBLIC -O0)  # the tests' own code takes longer to optimise than to run

function(chorus_add_tests name)
    file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE chorus_test_support)
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

# These load no driver, so ThreadSanitizer sees only Chorus's own threads.
chorus_add_tests(chorus-simulated-tests base/*.cpp region/*.cpp footprint/*.cpp plan/*.cpp device/*.cpp exec/*.cpp)
chorus_add_tests(chorus-driver-tests runtime/*.cpp)

if(CHORUS_BUILD_PROGRAMS)
    find_package(PNG REQUIRED)
    chorus_add_tests(chorus-program-tests tools/*.cpp)
    target_link_libraries(chorus-program-tests PRIVATE chorus_example_support PNG::PNG)
endif()
