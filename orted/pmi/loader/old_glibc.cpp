// What the compiler's start-up code and static libraries expect of a glibc newer than 2.17. With these, and
// the symbol versions that .cmake/old_glibc.cmake picks, the loader runs on any glibc from 2.17 on.

#include <dlfcn.h>
#include <link.h>

#include <span>

// NOLINTBEGIN(clang-diagnostic-reserved-identifier): the names are glibc's and the linker's
#pragma GCC visibility push(hidden)
extern "C" {

using Main = int (*)(int, char**, char**);
using Constructor = void (*)(int, char**, char**);
extern const Constructor __init_array_start[];
extern const Constructor __init_array_end[];

// Zero is always safe.
char __wrap___libc_single_threaded = 0;

[[gnu::visibility("default")]] int __real___libc_start_main(Main, int, char**, Constructor, void (*)(),
                                                            void (*)(), void*);

// Before 2.34, glibc left it to the program to run its constructors. Later ones still do so if it offers.
int __wrap___libc_start_main(Main main, int count, char** arguments, Constructor /*init*/, void (*fini)(),
                             void (*loader_fini)(), void* stack_end) {
  const Constructor construct = [](int argc, char** argv, char** environment) {
    for (const Constructor constructor : std::span(__init_array_start, __init_array_end))
      constructor(argc, argv, environment);
  };
  return __real___libc_start_main(main, count, arguments, construct, fini, loader_fini, stack_end);
}

#if __GLIBC_PREREQ(2, 35)
// The unwinder asks this for the tables of the code at an address.
int __wrap__dl_find_object(void* address, dl_find_object* result) {
  *result = {.dlfo_map_start = address};
  const auto search = [](dl_phdr_info* object, size_t, void* context) {
    auto* found = static_cast<dl_find_object*>(context);
    const ElfW(Addr) offset = reinterpret_cast<ElfW(Addr)>(found->dlfo_map_start) - object->dlpi_addr;
    bool holds_it = false;
    found->dlfo_eh_frame = nullptr;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      holds_it = holds_it || (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz);
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the dynamic loader gives addresses as integers
      void* start = reinterpret_cast<void*>(object->dlpi_addr + segment.p_vaddr);
      if (segment.p_type == PT_GNU_EH_FRAME) found->dlfo_eh_frame = start;
    }
    return holds_it ? 1 : 0;
  };
  return dl_iterate_phdr(search, result) == 1 ? 0 : -1;
}
#endif

// From 2.38, strtoul has another name in C++, for the form that also reads 0b1.
[[gnu::visibility("default")]] unsigned long old_strtoul(const char*, char**, int) asm("strtoul");
unsigned long __wrap___isoc23_strtoul(const char* text, char** end, int base) {
  return old_strtoul(text, end, base);
}
}
#pragma GCC visibility pop
// NOLINTEND(clang-diagnostic-reserved-identifier)
