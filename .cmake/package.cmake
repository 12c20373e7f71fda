install(PROGRAMS scripts/plaunch-batch DESTINATION bin)
install(FILES scripts/completions/plaunch.bash DESTINATION share/bash-completion/completions RENAME plaunch)
install(FILES scripts/completions/plaunch.zsh DESTINATION share/zsh/vendor-completions RENAME _plaunch)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The plaunch maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openssh-client")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libpmix2, elfutils")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
include(CPack)
