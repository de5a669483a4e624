find_package(CLI11 2 REQUIRED)

add_executable(chorus-command child.cpp devices.cpp explain.cpp main.cpp run.cpp run_report.cpp supposed_launch.cpp)
set_target_properties(chorus-command PROPERTIES OUTPUT_NAME chorus)
target_compile_definitions(chorus-command PRIVATE CHORUS_VERSION="${PROJECT_VERSION}")
target_compile_options(chorus-command PRIVATE -O0)  # it only parses and prints, and CLI11 is slow to optimise
target_link_libraries(chorus-command PRIVATE chorus_internal CLI11::CLI11)
add_dependencies(chorus-command chorus_icd)
