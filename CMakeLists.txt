cmake_minimum_required(VERSION 3.22)
project(plaunch VERSION 0.1.0 DESCRIPTION "Parallel job launcher for MPI and PyTorch programs" LANGUAGES CXX)

option(BUILD_TESTING "Build the tests and the benchmark's helpers" ON)
option(PLAUNCH_STATIC "Link everything in, so that the programs run on any Linux; OFF is for distributions" ON)
option(PLAUNCH_WERROR "Treat warnings as errors" OFF)
option(PLAUNCH_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(PLAUNCH_FUZZ "Build the libFuzzer targets; needs clang" OFF)

if(PLAUNCH_SANITIZE OR PLAUNCH_FUZZ)
  set(PLAUNCH_STATIC OFF) # the sanitizers need the dynamic loader
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(.cmake/flags.cmake)
include(.cmake/dependencies.cmake)

add_subdirectory(common)
add_subdirectory(orted)
add_subdirectory(launcher)
add_subdirectory(man)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()

include(.cmake/package.cmake)
