// hwloc's static archive asks udev about disks, which we never look at. These stand in for libudev, which
// has no archive; hwloc takes a null context to mean that udev is absent.

extern "C" {
void* udev_new() { return nullptr; }
void* udev_unref(void* /*udev*/) { return nullptr; }
void* udev_device_new_from_subsystem_sysname(void* /*udev*/, const char* /*subsystem*/,
                                             const char* /*name*/) {
  return nullptr;
}
const char* udev_device_get_property_value(void* /*device*/, const char* /*key*/) { return nullptr; }
void* udev_device_unref(void* /*device*/) { return nullptr; }
}
