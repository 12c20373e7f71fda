file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
if(PLAUNCH_FUZZ)
  foreach(source IN LISTS fuzz_sources)
    cmake_path(GET source STEM name)
    add_executable(fuzz_${name} ${source})
    target_link_libraries(fuzz_${name} PRIVATE plaunch_launcher plaunch_daemon)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  return()
endif()

find_package(GTest REQUIRED CONFIG)

file(GLOB sim_sources CONFIGURE_DEPENDS sim/*.cpp)
list(FILTER sim_sources EXCLUDE REGEX "_test.cpp$")
add_library(plaunch_sim STATIC ${sim_sources})
target_link_libraries(plaunch_sim PUBLIC plaunch_launcher plaunch_daemon)
target_precompile_headers(plaunch_sim REUSE_FROM plaunch_common)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(unit_tests ${test_sources})
target_compile_definitions(unit_tests PRIVATE PLAUNCH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0) # optimising the matchers takes longer than running them
target_link_libraries(unit_tests PRIVATE plaunch_sim GTest::gmock_main)
target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h>)
include(GoogleTest)
gtest_discover_tests(unit_tests DISCOVERY_TIMEOUT 60)

add_executable(floor bench/floor.cpp)
target_link_libraries(floor PRIVATE plaunch_daemon)
plaunch_link_self_contained(floor)
if(NOT PLAUNCH_SANITIZE) # it replaces operator new
  add_executable(model bench/model.cpp)
  target_link_libraries(model PRIVATE plaunch_sim)
endif()

# Never linked here; this keeps the fuzz targets compiling, and in view of clang-tidy.
add_library(fuzz_sources OBJECT ${fuzz_sources})
target_include_directories(fuzz_sources PRIVATE ${PROJECT_SOURCE_DIR})
target_precompile_headers(fuzz_sources REUSE_FROM plaunch_common)
