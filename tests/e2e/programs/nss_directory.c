// An NSS module that stands for a site's directory: it alone knows the user "tester", and each host nN as
// nN.directory.

#include <netdb.h>
#include <nss.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(clang-diagnostic-reserved-identifier,misc-unused-parameters): glibc chooses names and
// types
enum nss_status _nss_directory_getpwuid_r(uid_t uid, struct passwd* entry, char* room, size_t size,
                                          int* error) {
  if (uid != 2000) return NSS_STATUS_NOTFOUND;
  *entry = (struct passwd){"tester", "*", uid, uid, "", "/run/testbed/home/tester", "/bin/bash"};
  return NSS_STATUS_SUCCESS;
}

enum nss_status _nss_directory_getpwnam_r(const char* name, struct passwd* entry, char* room, size_t size,
                                          int* error) {
  return _nss_directory_getpwuid_r(strcmp(name, "tester") == 0 ? 2000 : 0, entry, room, size, error);
}

enum nss_status _nss_directory_gethostbyname2_r(const char* name, int family, struct hostent* entry,
                                                char* room, size_t size, int* error, int* host_error) {
  char* domain = NULL;
  const unsigned long number = name[0] == 'n' ? strtoul(name + 1, &domain, 10) : 0;
  if (family != AF_INET || number == 0 || strcmp(domain, ".directory") != 0) {
    *host_error = HOST_NOT_FOUND;
    return NSS_STATUS_NOTFOUND;
  }
  static in_addr_t address;
  static char* addresses[] = {(char*)&address, NULL};
  address = htonl(0x0a4d0001 + number);
  *entry = (struct hostent){(char*)name, &addresses[1], AF_INET, sizeof address, addresses};
  return NSS_STATUS_SUCCESS;
}
// NOLINTEND(clang-diagnostic-reserved-identifier,misc-unused-parameters)
