install(FILES scripts/completions/plaunch.bash DESTINATION share/bash-completion/completions RENAME plaunch)
install(FILES scripts/completions/plaunch.bash DESTINATION share/bash-completion/completions RENAME plaunch-batch)
install(FILES scripts/completions/plaunch-ctl.bash DESTINATION share/bash-completion/completions RENAME plaunch-ctl)
install(FILES scripts/completions/plaunch-ctl.zsh DESTINATION share/zsh/vendor-completions RENAME _plaunch-ctl)
install(FILES scripts/completions/plaunch.zsh DESTINATION share/zsh/vendor-completions RENAME _plaunch)
install(FILES README.md DESTINATION share/doc/plaunch)

set(CPACK_GENERATOR TGZ DEB RPM)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_FILE_NAME plaunch-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The plaunch maintainers")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_DESCRIPTION "plaunch starts parallel jobs, as mpirun does, over SSH or inside a batch allocation.")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_staging.cmake)
set(CPACK_PLAUNCH_LINKED_FILES ${PLAUNCH_LINKED_FILES})

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openssh-client)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS elfutils)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_LICENSE "See /usr/share/doc/plaunch/copyright")
set(CPACK_RPM_COMPRESSION_TYPE gzip) # every rpm reads it
set(CPACK_RPM_USER_FILELIST "%license /usr/share/doc/plaunch/copyright")
# These belong to the system or to the shells.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/libexec /usr/share/man /usr/share/man/man1 /usr/share/man/man5
    /usr/share/man/man7 /usr/share/bash-completion /usr/share/bash-completion/completions /usr/share/zsh
    /usr/share/zsh/site-functions)
# rpmbuild is to change no file and add none, so that all three packages hold the same daemon.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none")
string(APPEND CPACK_RPM_SPEC_MORE_DEFINE "\nRecommends: openssh-clients\nSuggests: elfutils")

if(PLAUNCH_STATIC)
  set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
