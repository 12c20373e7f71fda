find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Wconversion -Wno-missing-field-initializers -ffunction-sections -fdata-sections
                    -fstack-protector-strong)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 raises these two falsely inside std::string and std::optional (GCC bugs 105329 and 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(PLAUNCH_WERROR)
  add_compile_options(-Werror)
endif()

if(PLAUNCH_SANITIZE OR PLAUNCH_FUZZ)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()
if(PLAUNCH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Packed relocations make the daemon, which is uploaded, much smaller.
include(CheckLinkerFlag)
include(CheckCXXSourceCompiles)
check_linker_flag(CXX "-Wl,--fatal-warnings,-z,pack-relative-relocs" LINKER_PACKS_RELOCATIONS)
check_cxx_source_compiles("#include <elf.h>
  int main() { return DT_RELR; }" GLIBC_READS_PACKED_RELOCATIONS)

function(plaunch_link_self_contained target)
  target_link_options(${target} PRIVATE -Wl,--gc-sections -Wl,--as-needed -Wl,--build-id=sha1)
  if(NOT PLAUNCH_STATIC)
    return()
  endif()
  target_link_options(${target} PRIVATE -static-pie -Wl,--wrap=dlopen,--wrap=openat $<$<CONFIG:Release>:-s>)
  if(LINKER_PACKS_RELOCATIONS AND GLIBC_READS_PACKED_RELOCATIONS)
    target_link_options(${target} PRIVATE -Wl,-z,pack-relative-relocs)
  endif()
endfunction()
