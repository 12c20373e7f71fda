# Run as a script. In FOLDER it makes empty stand-ins for glibc's libraries, for the linker alone. They have
# the symbols of this machine's, each in the version that glibc 2.17 had, so a program that is linked with them
# asks for those. A symbol that came later keeps its first version.

# Runs COMPILER on the text of an assembly file and of a version script.
function(make_library soname code versions)
  file(WRITE ${FOLDER}/${soname}.s ".section .note.GNU-stack,\"\"\n.text\n${code}")
  file(WRITE ${FOLDER}/${soname}.map "${versions}")
  execute_process(COMMAND ${COMPILER} -shared -nostdlib -Wl,-soname,${soname} -Wl,--version-script=${soname}.map
                          -o ${soname} ${soname}.s WORKING_DIRECTORY ${FOLDER} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(copy_symbols soname)
  execute_process(COMMAND ${COMPILER} -print-file-name=${soname} OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${NM} --dynamic --defined-only --with-symbol-versions --portability ${path}
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  # "memcpy@@GLIBC_2.14 i 9bd50 109"
  string(REGEX MATCHALL "[A-Za-z0-9_]+@@?GLIBC_[0-9.]+ [A-Za-z] [0-9a-f]+ [0-9a-f]+" rows "${table}")
  set(names)
  foreach(row IN LISTS rows)
    string(REGEX MATCH "^([^@]+)@+GLIBC_([^ ]+) (.) [^ ]+ (.+)" row ${row})
    set(name ${CMAKE_MATCH_1})
    set(version ${CMAKE_MATCH_2})
    set(best ${version_of_${name}})
    if(NOT best OR (version VERSION_GREATER best AND version VERSION_LESS_EQUAL 2.17)
       OR (version VERSION_LESS best AND best VERSION_GREATER 2.17))
      set(version_of_${name} ${version})
      set(kind_of_${name} ${CMAKE_MATCH_3})
      set(size_of_${name} 0x${CMAKE_MATCH_4})
    endif()
    list(APPEND names ${name})
  endforeach()
  list(REMOVE_DUPLICATES names)
  set(versions)
  foreach(name IN LISTS names)
    if(kind_of_${name} MATCHES "[TWi]")
      string(APPEND code ".text\n.globl ${name}\n.type ${name},STT_FUNC\n${name}: .zero 1\n")
    else()
      string(APPEND code ".data\n.balign 16\n.globl ${name}\n.type ${name},STT_OBJECT\n"
             ".size ${name},${size_of_${name}}\n${name}: .zero ${size_of_${name}}\n")
    endif()
    string(APPEND names_in_${version_of_${name}} "${name}; ")
    list(APPEND versions ${version_of_${name}})
  endforeach()
  list(REMOVE_DUPLICATES versions)
  foreach(version IN LISTS versions)
    string(APPEND script "GLIBC_${version} { ${names_in_${version}}};\n")
  endforeach()
  make_library(${soname} "${code}" "${script}")
endfunction()

copy_symbols(libc.so.6)
copy_symbols(libm.so.6)
# Before 2.34 these two had some of libc's symbols, so they must be loaded too.
make_library(libpthread.so.0 "" "{ local: *; };")
make_library(libdl.so.2 "" "{ local: *; };")
