// libpmix's static archive can authenticate ranks with MUNGE, which we never ask of it. These stand in for
// libmunge, and always fail.

namespace {
constexpr int kInternalError = 1;
}

extern "C" {
int munge_encode(char** /*credential*/, void* /*context*/, const void* /*payload*/, int /*size*/) {
  return kInternalError;
}
int munge_decode(const char* /*credential*/, void* /*context*/, void** /*payload*/, int* /*size*/,
                 void* /*user*/, void* /*group*/) {
  return kInternalError;
}
const char* munge_strerror(int /*error*/) { return "plaunch is built without MUNGE"; }
}
