#include "orted/files/file_work.hpp"

#include <future>

#include "launcher/client/wording.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class AJobsFileWork : public testing::Test {
 protected:
  /// Writes down the result, and stops the loop after the last one.
  void run(
      const std::string& name, Callback work = [] {}) {
    ++pending_;
    files_->run(std::move(work), [this, name](const std::optional<Fault>& fault) {
      log_.push_back(fault ? formatted("{}: {}", name, fault_text(*fault)) : name);
      if (--pending_ == 0) loop_.stop();
    });
  }
  /// Returns when the work has come to /hung, where it stays until `gate_` is set or gone. No time-out can
  /// come before that, as the loop does not run.
  void hang(const std::string& name) {
    const auto arrived = std::make_shared<std::promise<void>>();
    const std::future<void> has_arrived = arrived->get_future();
    run(name, [arrived, opened = gate_.get_future().share()] {
      { const Blocking sound("/sound"); }
      const Blocking hung("/hung");
      arrived->set_value();
      opened.wait();
    });
    has_arrived.wait();
  }
  Strings results() {
    loop_.run();
    return std::exchange(log_, {});
  }

  EventLoop loop_;
  std::optional<FileWork> files_;
  std::promise<void> gate_;
  size_t pending_ = 0;
  Strings log_;
};

TEST_F(AJobsFileWork, RunsInOrderAndGoesOnAfterAnError) {
  files_.emplace(loop_, 1h);
  const auto trace = std::make_shared<std::string>();
  run("a", [trace] { *trace += 'a'; });
  run("b", [] { throw Error("cannot write /full"); });
  run("c", [trace] { *trace += 'c'; });
  EXPECT_THAT(log_, IsEmpty());
  EXPECT_THAT(results(), ElementsAre("a", "b: cannot write /full", "c"));
  EXPECT_EQ(*trace, "ac");
}

TEST_F(AJobsFileWork, NamesThePathThatHangsAndFailsAllLaterWork) {
  files_.emplace(loop_, 100ms);
  hang("a");
  run("b");
  EXPECT_THAT(results(), ElementsAre("a: got no answer from /hung within 0.1 s",
                                     "b: got no answer from /hung within 0.1 s"));
  gate_.set_value();
  run("c");
  EXPECT_THAT(log_, IsEmpty());
  EXPECT_THAT(results(), ElementsAre("c: got no answer from /hung within 0.1 s"));
}

TEST_F(AJobsFileWork, DroppedWhileItHangsTellsNobodyAndHoldsUpNoOther) {
  files_.emplace(loop_, 0ms);
  hang("a");
  files_.emplace(loop_, 1h);
  pending_ = 0;
  run("b");
  EXPECT_THAT(results(), ElementsAre("b"));
}

}  // namespace
}  // namespace plaunch
