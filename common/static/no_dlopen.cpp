// A shared object would bring the host's glibc into a process that has its own, and crash it. So the linker
// sends here every dlopen of the static archives: for the plug-ins of hwloc, libpmix and OpenSSL.

// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier): the linker chooses the name
extern "C" void* __wrap_dlopen(const char* /*file*/, int /*mode*/) { return nullptr; }
