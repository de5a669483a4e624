find_package(CLI11 2 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(chorus-command ${sources})
chorus_embed(chorus-command page/page.html page/page.css page/words.js page/track.js page/timeline.js page/summary.js)
set_target_properties(chorus-command PROPERTIES OUTPUT_NAME chorus)
target_compile_definitions(chorus-command PRIVATE CHORUS_VERSION="${PROJECT_VERSION}")
target_compile_options(chorus-command PRIVATE -O0)  # it only parses and prints, and CLI11 is slow to optimise
target_link_libraries(chorus-command PRIVATE chorus_internal CLI11::CLI11)
add_dependencies(chorus-command chorus_icd)
