#include "launcher/control/named_socket.hpp"

#include <unistd.h>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(ANamedSocket, IsFullAndNotGoneOnceTooManyCallsHaveWaited) {
  EventLoop never_run;
  const std::string name = formatted("test-{}", getpid());
  const auto listener = NamedSocket::open(never_run, name, [](Descriptor) {});
  EXPECT_EQ(try_socket(name).pid, getpid());
  while (try_socket(name).socket) {
  }
  EXPECT_TRUE(try_socket(name).is_full);
  EXPECT_THAT(error_of([&] { call_socket(name); }), HasSubstr("may be stopped"));
}

}  // namespace
}  // namespace plaunch
