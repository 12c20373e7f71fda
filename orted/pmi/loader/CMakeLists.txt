add_executable(pmix-loader main.cpp ../peer_user.cpp ../pmix_callbacks.cpp ../pmix_helper.cpp ../pmix_library.cpp
               ../pmix_server.cpp)
target_link_libraries(pmix-loader PRIVATE plaunch_common)
target_precompile_headers(pmix-loader REUSE_FROM plaunch_common)
target_include_directories(pmix-loader SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})
target_link_options(pmix-loader PRIVATE -Wl,--gc-sections -Wl,--as-needed -Wl,--export-dynamic-symbol=accept
                    $<$<CONFIG:Release>:-s>)
if(NOT PLAUNCH_STATIC)
  return()
endif()

# An old glibc stops its search for a symbol at the library that we linked it from, so libc comes after those two.
set(old_glibc libpthread.so.0 libdl.so.2 libc.so.6 libm.so.6)
list(TRANSFORM old_glibc PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${old_glibc}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DNM=${CMAKE_NM}
          -P ${PROJECT_SOURCE_DIR}/.cmake/old_glibc.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/.cmake/old_glibc.cmake)
target_sources(pmix-loader PRIVATE old_glibc.cpp ${old_glibc})
set_target_properties(pmix-loader PROPERTIES LINK_DEPENDS "${old_glibc}")
# The stand-ins come first, so the linker leaves out the real libraries of the same names.
target_link_options(pmix-loader PRIVATE -static-libstdc++ -static-libgcc
                    "SHELL:-Wl,--push-state,--no-as-needed $<JOIN:${old_glibc}, > -Wl,--pop-state")
foreach(name __libc_start_main __libc_single_threaded _dl_find_object __isoc23_strtoul)
  target_link_options(pmix-loader PRIVATE -Wl,--wrap=${name})
endforeach()
