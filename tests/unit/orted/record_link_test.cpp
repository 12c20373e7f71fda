#include "orted/start/record_link.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

/// One end of a pair of pipes. Another process may read the one that it writes to.
class PipeEnd final : public Link {
 public:
  PipeEnd(EventLoop& loop, std::function<bool()> is_stolen)
      : is_stolen_(std::move(is_stolen)), flush_(loop) {}

  void connect(PipeEnd& peer) { peer_ = &peer; }
  size_t backlog() const override { return written_.size(); }
  void write(std::string_view bytes) override {
    written_ += bytes;
    flush_.soon([this] {
      const std::string arrived = std::exchange(written_, {});
      if (!is_stolen_()) peer_->deliver(arrived);
      report_drained();
    });
  }

 private:
  std::function<bool()> is_stolen_;
  PipeEnd* peer_ = nullptr;
  std::string written_;
  Timer flush_;
};

TEST(RecordLink, GetsPastAReaderThatWinsWheneverItIsRested) {
  EventLoop loop;
  Instant woke;
  const auto down = std::make_shared<PipeEnd>(loop, [&] {
    const Instant now = Clock::now();
    if (now - woke > 900ms) woke = now;
    return now - woke < 50ms;
  });
  const auto up = std::make_shared<PipeEnd>(loop, [] { return false; });
  down->connect(*up);
  up->connect(*down);
  RecordLink parent(
      loop, down, [](std::string_view bytes) { return std::optional(std::string(bytes)); }, 1h);
  RecordLink child(loop, up);
  std::string received;
  child.attach({[&](std::string_view bytes) {
    received += bytes;
    loop.stop();
  }});
  up->write("hello");
  parent.write("start");
  Timer give_up(loop);
  give_up.after(60s, [&] { loop.stop(); });
  loop.run();
  EXPECT_EQ(received, "start");
}

}  // namespace
}  // namespace plaunch
