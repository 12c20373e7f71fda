# CPack runs this on each package's files, before it packs them.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)

# One file, under the name that even systems which drop their documentation keep.
file(MAKE_DIRECTORY ${share}/doc/plaunch)
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/lib/notices.sh ${CPACK_PLAUNCH_LINKED_FILES}
                OUTPUT_FILE ${share}/doc/plaunch/copyright COMMAND_ERROR_IS_FATAL ANY)

if(CPACK_GENERATOR MATCHES "DEB|RPM")
  file(GLOB pages ${share}/man/*/*)
  execute_process(COMMAND gzip -9 --no-name ${pages} COMMAND_ERROR_IS_FATAL ANY)
endif()
if(CPACK_GENERATOR STREQUAL "RPM")
  # Only Debian's zsh looks in vendor-completions.
  file(RENAME ${share}/zsh/vendor-completions ${share}/zsh/site-functions)
endif()

# Whatever the builder's umask was.
execute_process(COMMAND chmod -R u=rwX,go=rX ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)
