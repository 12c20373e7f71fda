find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PMIX REQUIRED pmix) # headers only: the library is loaded at run time

foreach(header asio.hpp cxxopts.hpp spdlog/spdlog.h fmt/core.h nlohmann/json.hpp hwloc.h lz4.h libssh2.h openssl/ssl.h
               utf8cpp/utf8.h boost/pfr/core.hpp)
  string(MAKE_C_IDENTIFIER "INCLUDE_${header}" variable)
  find_path(${variable} ${header} REQUIRED)
  include_directories(SYSTEM ${${variable}})
endforeach()

# Set one of these, such as ARCHIVE_ssh2, to link another build of that library.
foreach(name ssh2 ssl crypto z hwloc lz4)
  find_library(ARCHIVE_${name} lib${name}.a REQUIRED)
endforeach()
# Newer distributions build libcrypto with more libraries.
pkg_check_modules(CRYPTO REQUIRED libcrypto)
set(CRYPTO_ARCHIVES ${ARCHIVE_crypto})
foreach(name IN LISTS CRYPTO_STATIC_LIBRARIES)
  if(NOT name MATCHES "^(crypto|dl|pthread)$")
    string(REGEX REPLACE "^:lib(.*)\\.a$" "\\1" name ${name})
    find_library(ARCHIVE_${name} lib${name}.a REQUIRED)
    list(APPEND CRYPTO_ARCHIVES ${ARCHIVE_${name}})
  endif()
endforeach()
