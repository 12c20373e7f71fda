find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PMIX REQUIRED pmix)

# A file of each library whose code is in the programs. The packages' licence notices follow from it.
set(PLAUNCH_LINKED_FILES)

foreach(header asio.hpp cxxopts.hpp spdlog/spdlog.h fmt/core.h nlohmann/json.hpp utf8cpp/utf8.h boost/pfr/core.hpp
               xxhash.h hwloc.h lz4.h libssh2.h openssl/ssl.h)
  string(MAKE_C_IDENTIFIER "INCLUDE_${header}" variable)
  find_path(${variable} ${header} REQUIRED)
  include_directories(SYSTEM ${${variable}})
  if(NOT header MATCHES "^(hwloc|lz4|libssh2|openssl)")
    list(APPEND PLAUNCH_LINKED_FILES ${${variable}}/${header})
  endif()
endforeach()

# Sets `variable` to the files of these libraries. To link another build of one, set ARCHIVE_ssh2 or its like.
macro(plaunch_find_libraries variable)
  set(${variable})
  foreach(name ${ARGN})
    if(PLAUNCH_STATIC)
      find_library(ARCHIVE_${name} lib${name}.a HINTS ${PMIX_LIBRARY_DIRS} REQUIRED)
      list(APPEND ${variable} ${ARCHIVE_${name}})
      list(APPEND PLAUNCH_LINKED_FILES ${ARCHIVE_${name}})
    else()
      find_library(SHARED_${name} ${name} HINTS ${PMIX_LIBRARY_DIRS} REQUIRED)
      list(APPEND ${variable} ${SHARED_${name}})
    endif()
  endforeach()
endmacro()

if(NOT PLAUNCH_STATIC)
  plaunch_find_libraries(COMMON_LIBRARIES hwloc lz4 crypto)
  plaunch_find_libraries(DAEMON_LIBRARIES ssh2 ssl pmix)
  return()
endif()

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <features.h>
  static_assert(__GLIBC_PREREQ(2, 34));
  int main() {}" GLIBC_HAS_NAME_SERVICES_BUILT_IN)
if(NOT GLIBC_HAS_NAME_SERVICES_BUILT_IN)
  message(FATAL_ERROR "A static build needs glibc 2.34 or later here. Use a package, or -DPLAUNCH_STATIC=OFF.")
endif()

# Newer distributions build libcrypto with more libraries.
pkg_check_modules(CRYPTO REQUIRED libcrypto)
list(FILTER CRYPTO_STATIC_LIBRARIES EXCLUDE REGEX "^(crypto|dl|pthread)$")
list(TRANSFORM CRYPTO_STATIC_LIBRARIES REPLACE "^:lib(.*)\\.a$" "\\1")
plaunch_find_libraries(COMMON_LIBRARIES hwloc lz4 crypto ${CRYPTO_STATIC_LIBRARIES} z)
plaunch_find_libraries(DAEMON_LIBRARIES ssh2 ssl pmix event_pthreads event_core)
foreach(name c stdc++ gcc)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=lib${name}.a OUTPUT_VARIABLE archive
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH ${archive} archive)
  list(APPEND PLAUNCH_LINKED_FILES ${archive})
endforeach()
list(REMOVE_DUPLICATES PLAUNCH_LINKED_FILES)
