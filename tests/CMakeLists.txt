find_package(GTest REQUIRED)
find_path(CHORUS_RAPIDCHECK_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(CHORUS_RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_library(chorus_test_support STATIC support/main.cpp support/random_kernel.cpp support/rig.cpp
            support/simulated_device.cpp)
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
chorus_add_tests(chorus-simulated-tests base/*.cpp core/*.cpp analysis/*.cpp memory/*.cpp sched/*.cpp trace/*.cpp
                 providers/*.cpp exec/*.cpp engine/*.cpp cluster/*.cpp frontends/stream/*.cpp frontends/job/*.cpp)
target_link_options(chorus-simulated-tests PRIVATE LINKER:--wrap=_Znwm)  # for engine/allocation_test.cpp
chorus_add_tests(chorus-driver-tests runtime/*.cpp)

add_executable(chorus-compatibility-tests compatibility/first_release_test.cpp)
target_include_directories(chorus-compatibility-tests PRIVATE compatibility/first_release .)
target_link_libraries(chorus-compatibility-tests PRIVATE chorus::chorus GTest::gmock_main ${CMAKE_DL_LIBS})
target_compile_definitions(chorus-compatibility-tests PRIVATE CHORUS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(chorus-compatibility-tests PRIVATE -O0)
add_test(NAME chorus-compatibility-tests COMMAND chorus-compatibility-tests --gtest_brief=1)

# Drivers are listed once in a process, so the one that fails on demand needs a program of its own.
add_library(chorus_faulty_driver SHARED faults/driver/faulty_driver.cpp)
target_include_directories(chorus_faulty_driver PUBLIC faults/driver)
target_link_libraries(chorus_faulty_driver PRIVATE chorus_headers)
chorus_add_tests(chorus-fault-tests faults/*.cpp)
target_link_libraries(chorus-fault-tests PRIVATE chorus_faulty_driver)
target_compile_definitions(chorus-fault-tests PRIVATE CHORUS_FAULTY_DRIVER="$<TARGET_FILE:chorus_faulty_driver>")

if(CHORUS_BUILD_PROGRAMS)
    find_package(PNG REQUIRED)
    chorus_add_tests(chorus-program-tests tools/*.cpp)
    target_link_libraries(chorus-program-tests PRIVATE chorus_example_support PNG::PNG)
    add_library(chorus_aborting_driver MODULE faults/driver/aborting_driver.cpp)
    add_dependencies(chorus-program-tests chorus_aborting_driver)
    target_compile_definitions(chorus-program-tests PRIVATE CHORUS_ABORTING_DRIVER="$<TARGET_FILE:chorus_aborting_driver>")
endif()

if(MPI_CXX_FOUND)
    # Open MPI needs leave to run as root, and more ranks than cores. Others ignore these.
    set(mpirun env OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
        PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "${MPIEXEC_EXECUTABLE}" --bind-to none)
    add_executable(chorus-rank-tests mpi/ranks_test.cpp)
    target_link_libraries(chorus-rank-tests PRIVATE chorus_test_support MPI::MPI_CXX)
    foreach(ranks IN ITEMS 2 3)
        add_test(NAME chorus-rank-tests:${ranks} COMMAND ${mpirun} -n ${ranks} $<TARGET_FILE:chorus-rank-tests> --gtest_brief=1)
        set_tests_properties(chorus-rank-tests:${ranks} PROPERTIES TIMEOUT 900)
    endforeach()
    if(CHORUS_BUILD_PROGRAMS)
        add_executable(chorus-misfit mpi/misfit/misfit.cpp)
        target_link_libraries(chorus-misfit PRIVATE chorus::chorus MPI::MPI_CXX)
        list(JOIN mpirun " " words)
        target_compile_definitions(chorus-program-tests PRIVATE CHORUS_MPIRUN="${words}")
    endif()
endif()

# An OpenCL program like any other. It sees Chorus alone, and splits every launch unless it says otherwise.
find_library(CHORUS_OPENCL_LOADER OpenCL REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS frontends/icd/*.cpp)
add_executable(chorus-client-tests ${sources})
add_dependencies(chorus-client-tests chorus_icd)
target_include_directories(chorus-client-tests SYSTEM PRIVATE "${CHORUS_OPENCL_INCLUDE_DIR}")
target_link_libraries(chorus-client-tests PRIVATE GTest::gmock_main "${CHORUS_OPENCL_LOADER}")
target_compile_definitions(chorus-client-tests PRIVATE CHORUS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(chorus-client-tests PRIVATE -O0)
function(chorus_add_client_test name filter)
    add_test(NAME chorus-client-tests:${name} COMMAND chorus-client-tests --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(chorus-client-tests:${name} PROPERTIES TIMEOUT 900 ENVIRONMENT
        "OCL_ICD_VENDORS=${PROJECT_BINARY_DIR}/vendors/;CHORUS_VENDORS=/etc/OpenCL/vendors;CHORUS_DEVICES=cpu;CHORUS_SPLIT=always;${ARGN}")
endfunction()
chorus_add_client_test(clones * CHORUS_CLONE=3)
chorus_add_client_test(in-place * CHORUS_DEVICES=cpu/2)
chorus_add_client_test(unforced Model.* CHORUS_CLONE=2 CHORUS_SPLIT=auto)
chorus_add_client_test(evicting Model.* CHORUS_CLONE=2 CHORUS_MEMORY_LIMIT=40K)
chorus_add_client_test(verifying Model.* CHORUS_CLONE=2 CHORUS_VERIFY=1)

include(docs/Snippets.cmake)
file(GLOB pages CONFIGURE_DEPENDS ../README.md ../docs/*.md)
add_library(chorus_snippets OBJECT)
foreach(page IN LISTS pages)
    get_filename_component(name "${page}" NAME_WE)
    chorus_extract_snippets("${page}" "${CMAKE_CURRENT_BINARY_DIR}/snippets/${name}.cpp")
    if(NOT name STREQUAL "sycl")  # scripts/test-sycl.sh compiles that one
        target_sources(chorus_snippets PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/snippets/${name}.cpp")
    endif()
endforeach()
target_include_directories(chorus_snippets PRIVATE .)
target_link_libraries(chorus_snippets PRIVATE chorus_headers)
target_compile_options(chorus_snippets PRIVATE -O0 -Wno-unused -Wno-shadow)
set_target_properties(chorus_snippets PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# These are built outside this project, or only for fuzzing. Here they meet the warnings and the linter.
add_library(chorus_linted OBJECT consumer/main.cpp fuzz/parsers.cpp)
target_include_directories(chorus_linted PRIVATE ../examples)
target_link_libraries(chorus_linted PRIVATE chorus_headers)
target_compile_options(chorus_linted PRIVATE -O0)
if(CHORUS_SANITIZE MATCHES "fuzzer")
    add_executable(chorus-fuzz fuzz/parsers.cpp ../src/frontends/icd/binary.cpp ../examples/support/y4m.cpp)
    target_include_directories(chorus-fuzz PRIVATE ../examples)
    target_link_libraries(chorus-fuzz PRIVATE chorus_internal -fsanitize=fuzzer)
endif()
