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
add_test(NAME chorus-driver-tests:small-stacks COMMAND sh -c [[ulimit -s 2048 && exec "$0" --gtest_filter=*FitsTheStack]]
                                                       $<TARGET_FILE:chorus-driver-tests>)
set_tests_properties(chorus-driver-tests:small-stacks PROPERTIES TIMEOUT 900 PASS_REGULAR_EXPRESSION "PASSED  . 1 test")

add_executable(chorus-compatibility-tests compatibility/first_release_test.cpp)
target_include_directories(chorus-compatibility-tests PRIVATE compatibility/first_release .)
target_link_libraries(chorus-compatibility-tests PRIVATE chorus::chorus GTest::gmock_main ${CMAKE_DL_LIBS})
target_compile_definitions(chorus-compatibility-tests PRIVATE CHORUS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(chorus-compatibility-tests PRIVATE -O0)
add_test(NAME chorus-compatibility-tests COMMAND chorus-compatibility-tests --gtest_brief=1)

# Drivers are listed once in a process, so the one that fails on demand needs a program of its own.
add_library(chorus_faulty_driver SHARED faults/driver/faulty_driver.cpp)
target_include_directories(chorus_faulty_driver PUBLIC faults/driver PRIVATE .)
target_link_libraries(chorus_faulty_driver PRIVATE chorus_headers)
chorus_add_tests(chorus-fault-tests faults/*.cpp)
target_link_libraries(chorus-fault-tests PRIVATE chorus_faulty_driver)
target_compile_definitions(chorus-fault-tests PRIVATE CHORUS_FAULTY_DRIVER="$<TARGET_FILE:chorus_faulty_driver>")

add_library(chorus_makers_driver SHARED makers/driver/makers_driver.cpp)
target_include_directories(chorus_makers_driver PUBLIC makers/driver PRIVATE .)
target_link_libraries(chorus_makers_driver PRIVATE chorus_headers)
target_compile_options(chorus_makers_driver PRIVATE -O0)
chorus_add_tests(chorus-maker-tests makers/*.cpp)
target_link_libraries(chorus-maker-tests PRIVATE chorus_makers_driver)
target_compile_definitions(chorus-maker-tests PRIVATE CHORUS_MAKERS_DRIVER="$<TARGET_FILE:chorus_makers_driver>")

# A program that links the stand-in finds it when Chorus asks for libcuda.so.1.
add_library(chorus_cuda_stand_in SHARED cuda/driver/stand_in.cpp)
set_target_properties(chorus_cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stand-in")
target_include_directories(chorus_cuda_stand_in PUBLIC cuda/driver PRIVATE .)
target_link_libraries(chorus_cuda_stand_in PRIVATE chorus_internal)
target_compile_options(chorus_cuda_stand_in PRIVATE -O0)
chorus_add_tests(chorus-cuda-tests cuda/*.cpp)
target_link_libraries(chorus-cuda-tests PRIVATE chorus_cuda_stand_in chorus_makers_driver)
target_compile_definitions(chorus-cuda-tests PRIVATE CHORUS_MAKERS_DRIVER="$<TARGET_FILE:chorus_makers_driver>")

if(CHORUS_BUILD_PROGRAMS)
    find_package(PNG REQUIRED)
    chorus_add_tests(chorus-program-tests tools/*.cpp)
    target_link_libraries(chorus-program-tests PRIVATE chorus_example_support PNG::PNG)
    add_library(chorus_aborting_driver MODULE faults/driver/aborting_driver.cpp)
    add_dependencies(chorus-program-tests chorus_aborting_driver chorus_makers_driver)
    target_compile_definitions(chorus-program-tests PRIVATE CHORUS_ABORTING_DRIVER="$<TARGET_FILE:chorus_aborting_driver>"
                               CHORUS_MAKERS_DRIVER="$<TARGET_FILE:chorus_makers_driver>")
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
add_dependencies(chorus-client-tests chorus_icd chorus_makers_driver chorus_cuda_stand_in)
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
chorus_add_client_test(as-written * CHORUS_SPLIT=auto)
set(makers CHORUS_VENDORS=$<TARGET_FILE:chorus_makers_driver>)
chorus_add_client_test(rocm Model.*:Images.*  ${makers} CHORUS_DEVICES=red)
chorus_add_client_test(rusticl Buffers.* ${makers} "CHORUS_DEVICES=rust 0" CHORUS_SPLIT=auto)
chorus_add_client_test(nvidia Model.*:Events.* ${makers} "CHORUS_DEVICES=green 0" CHORUS_SPLIT=auto)
chorus_add_client_test(too-large Images.ALargeOne* CHORUS_VENDOR_LIBRARIES=$<TARGET_FILE:chorus_makers_driver>
                       "CHORUS_DEVICES=green 0,cpu" CHORUS_SPLIT=auto CHORUS_MEMORY_LIMIT=256K)
chorus_add_client_test(intel Model.* ${makers} "CHORUS_DEVICES=blue 0,integrated")
chorus_add_client_test(cuda-graphs Events.ALongRun* ${makers} "CHORUS_DEVICES=green 0" CHORUS_PROVIDER=cuda CHORUS_SPLIT=auto
                       LD_LIBRARY_PATH=$<TARGET_FILE_DIR:chorus_cuda_stand_in>)
chorus_add_client_test(cuda Model.*:Images.*:*Unaligned* ${makers} "CHORUS_DEVICES=green 0/2,green 1" CHORUS_PROVIDER=cuda
                       CHORUS_NO_PEER_COPIES=1 LD_LIBRARY_PATH=$<TARGET_FILE_DIR:chorus_cuda_stand_in>)

add_executable(chorus-identity-tests makers/client/identity_test.cpp)
add_dependencies(chorus-identity-tests chorus_icd chorus_makers_driver)
target_include_directories(chorus-identity-tests PRIVATE .)
target_include_directories(chorus-identity-tests SYSTEM PRIVATE "${CHORUS_OPENCL_INCLUDE_DIR}")
target_link_libraries(chorus-identity-tests PRIVATE GTest::gmock_main "${CHORUS_OPENCL_LOADER}")
target_compile_options(chorus-identity-tests PRIVATE -O0)
function(chorus_add_identity_test suite devices identity)
    add_test(NAME chorus-identity-tests:${suite} COMMAND chorus-identity-tests --gtest_brief=1 --gtest_filter=${suite}.*)
    set_tests_properties(chorus-identity-tests:${suite} PROPERTIES TIMEOUT 900 ENVIRONMENT
        "OCL_ICD_VENDORS=${PROJECT_BINARY_DIR}/vendors/;OCL_ICD_FILENAMES=;${makers};CHORUS_DEVICES=${devices};CHORUS_IDENTITY=${identity}")
endfunction()
chorus_add_identity_test(AsTheMaker "green 0,processor" auto)
chorus_add_identity_test(UnderTheMakersName "green 0,processor" vendor)
chorus_add_identity_test(AsChorus "green 0,processor" chorus)
chorus_add_identity_test(WithSubGroups blue auto)
chorus_add_identity_test(OnOpencl2 "red 0" auto)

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
