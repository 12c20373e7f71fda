file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$|/pmi/loader/|/static_cipher.cpp$")

add_subdirectory(pmi/loader)
set(loader ${CMAKE_CURRENT_BINARY_DIR}/pmi/loader/pmix-loader)
set_source_files_properties(pmi/loader_image.cpp PROPERTIES COMPILE_DEFINITIONS PLAUNCH_LOADER="${loader}"
                            OBJECT_DEPENDS ${loader} SKIP_PRECOMPILE_HEADERS ON)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS start/bootstrap.sh)
file(READ start/bootstrap.sh script)
file(CONFIGURE OUTPUT bootstrap_script.inc CONTENT "R\"script(@script@)script\"\n" @ONLY)

add_library(plaunch_daemon STATIC ${sources})
target_include_directories(plaunch_daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# These need some of plaunch_common's libraries. Only as targets do they keep their place before those.
set(libraries plaunch_common)
list(REVERSE DAEMON_LIBRARIES)
foreach(file IN LISTS DAEMON_LIBRARIES)
  cmake_path(GET file STEM name)
  add_library(${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${file} INTERFACE_LINK_LIBRARIES ${libraries})
  set(libraries ${name})
endforeach()
target_link_libraries(plaunch_daemon PUBLIC plaunch_common ${libraries})
target_precompile_headers(plaunch_daemon REUSE_FROM plaunch_common)
target_include_directories(plaunch_daemon SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})

# The build tree has the installed layout, since plaunch finds its daemon by a relative path.
add_executable(plaunch-orted main.cpp)
target_link_libraries(plaunch-orted PRIVATE plaunch_daemon)
plaunch_link_self_contained(plaunch-orted)
if(PLAUNCH_STATIC AND CRYPTO_VERSION VERSION_GREATER_EQUAL 3)
  target_sources(plaunch-orted PRIVATE start/static_cipher.cpp)
  target_link_options(plaunch-orted PRIVATE -Wl,--wrap=EVP_Cipher,--wrap=EVP_CIPHER_CTX_free)
endif()
set_target_properties(plaunch-orted PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/plaunch)
install(TARGETS plaunch-orted DESTINATION libexec/plaunch)
