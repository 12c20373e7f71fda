#include "common/sys/process_start.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/sys/descriptor.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(AnOverlappingStart, ReturnsAProcessThatCanBeStoppedAndHoldsNoneOfOurDescriptors) {
  for (int round = 0; round < 20; ++round) {
    Pipe pipe = make_pipe();
    const ProcessStart start({"/bin/sleep", {"sleep", "100"}}, 100ms, true);
    ASSERT_EQ(kill(-start.pid(), SIGSTOP), 0);
    pipe.write.reset();
    EXPECT_EQ(read_all(pipe.read.get()), "");
    kill(start.pid(), SIGKILL);
    waitpid(start.pid(), nullptr, 0);
  }
}

TEST(AnOverlappingStart, TellsWhyItFailedOnceTheProcessHasEnded) {
  const ProcessStart start({"/no/such/program", {"program"}}, 100ms, true);
  ASSERT_EQ(waitpid(start.pid(), nullptr, 0), start.pid());
  EXPECT_STREQ(start.failure().value().what(), "cannot run /no/such/program: no such file or directory");
}

}  // namespace
}  // namespace plaunch
