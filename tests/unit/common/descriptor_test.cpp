#include "common/sys/descriptor.hpp"

#include <fcntl.h>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(DescriptorLimit, RaisingItAlsoGrowsTheTableAndLeavesNothingOpen) {
  raise_descriptor_limit();
  const Descriptor status(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
  EXPECT_THAT(read_all(status.get(), 1 << 16), testing::Optional(HasSubstr("FDSize:\t1024\n")));
  EXPECT_EQ(fcntl(1023, F_GETFD), -1);
}

}  // namespace
}  // namespace plaunch
