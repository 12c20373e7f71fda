file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")

add_library(plaunch_launcher STATIC ${sources})
target_link_libraries(plaunch_launcher PUBLIC plaunch_common)
target_precompile_headers(plaunch_launcher REUSE_FROM plaunch_common)

add_executable(plaunch main.cpp)
target_compile_definitions(plaunch PRIVATE PLAUNCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(plaunch PRIVATE plaunch_launcher)
plaunch_link_self_contained(plaunch)
add_dependencies(plaunch plaunch-orted)

add_executable(plaunch-ctl ctl/main.cpp)
target_compile_definitions(plaunch-ctl PRIVATE PLAUNCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(plaunch-ctl PRIVATE plaunch_launcher)
plaunch_link_self_contained(plaunch-ctl)
add_dependencies(plaunch-ctl plaunch)

add_executable(plaunch-batch submit/main.cpp)
target_link_libraries(plaunch-batch PRIVATE plaunch_launcher)
plaunch_link_self_contained(plaunch-batch)
add_dependencies(plaunch-batch plaunch)

set_target_properties(plaunch plaunch-ctl plaunch-batch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS plaunch plaunch-ctl plaunch-batch DESTINATION bin)

# Each dialect's folder has links to plaunch, which knows the dialect by the folder's name.
foreach(name IN ITEMS openmpi/mpirun openmpi/mpiexec openmpi5/mpirun openmpi5/mpiexec mpich/mpirun mpich/mpiexec
                      mpich/mpiexec.hydra intel/mpirun intel/mpiexec intel/mpiexec.hydra)
  cmake_path(GET name PARENT_PATH dialect)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/plaunch/as/${dialect})
  file(CREATE_LINK ../../../../bin/plaunch ${PROJECT_BINARY_DIR}/libexec/plaunch/as/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/libexec/plaunch/as DESTINATION libexec/plaunch)
