#include "common/sys/worker.hpp"

#include <unistd.h>

#include <future>
#include <thread>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class AWorker : public testing::Test {
 protected:
  /// Writes down the result, and stops the loop after the last one.
  void run(const std::string& name, Callback work) {
    worker_->run(std::move(work), [this, name](const std::optional<Error>& error) {
      log_.push_back(error ? formatted("{}: {} ({})", name, error->what(), error->status()) : name);
      if (worker_->is_idle()) loop_.stop();
    });
  }
  /// Work that blocks until `gate_` is set.
  Callback blocked() {
    return [opened = gate_.get_future().share()] { opened.wait(); };
  }
  /// Adds work, and returns what tells that the thread has come to it, and so has finished all before it.
  std::future<void> mark() {
    const auto reached = std::make_shared<std::promise<void>>();
    std::future<void> future = reached->get_future();
    run("mark", [reached] { reached->set_value(); });
    return future;
  }

  EventLoop loop_;
  std::optional<Worker> worker_{loop_};
  std::promise<void> gate_;
  Strings log_;
};

TEST_F(AWorker, WorksInOrderOnOneOtherThreadAndGoesOnAfterAnError) {
  const auto threads = std::make_shared<std::vector<std::thread::id>>();
  const auto note_thread = [threads] { threads->push_back(std::this_thread::get_id()); };
  EXPECT_TRUE(worker_->is_idle());
  run("a", note_thread);
  run("b", [] { throw Error("broken", 3); });
  run("c", note_thread);
  EXPECT_FALSE(worker_->is_idle());
  loop_.run();
  EXPECT_THAT(log_, ElementsAre("a", "b: broken (3)", "c"));
  EXPECT_THAT(*threads, ElementsAre(testing::Ne(std::this_thread::get_id()), threads->at(0)));
}

TEST_F(AWorker, LetsTheLoopGoOnWhileItsWorkBlocks) {
  run("work", blocked());
  Timer timer(loop_);
  timer.soon([this] {
    log_.emplace_back("timer");
    gate_.set_value();
  });
  loop_.run();
  EXPECT_THAT(log_, ElementsAre("timer", "work"));
}

TEST_F(AWorker, OnceDestroyedFinishesItsWorkButTellsNobody) {
  run("work", blocked());
  std::future<void> reached = mark();
  worker_.reset();
  gate_.set_value();
  reached.get();
  worker_.emplace(loop_);
  run("other", [] {});
  loop_.run();
  EXPECT_THAT(log_, ElementsAre("other"));
}

TEST_F(AWorker, MayBeDestroyedByAListenerWhileMoreResultsWait) {
  worker_->run([] {},
               [this](const std::optional<Error>&) {
                 log_.emplace_back("first");
                 worker_.reset();
                 loop_.stop();
               });
  run("second", [] {});
  mark().get();
  loop_.run();
  EXPECT_THAT(log_, ElementsAre("first"));
}

TEST_F(AWorker, LeavesItsThreadToTheNextUnlessThatIsStillAtWork) {
  const auto threads = std::make_shared<std::vector<pid_t>>();
  const auto work_anew = [&] {
    worker_.emplace(loop_);
    run("note", [threads] { threads->push_back(gettid()); });
    loop_.run();
  };
  work_anew();
  work_anew();
  run("stuck", blocked());
  work_anew();
  gate_.set_value();
  EXPECT_THAT(*threads, ElementsAre(threads->at(0), threads->at(0), testing::Ne(threads->at(0))));
  EXPECT_THAT(log_, ElementsAre("note", "note", "note"));
}

}  // namespace
}  // namespace plaunch
