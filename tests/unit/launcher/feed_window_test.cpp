#include "launcher/job/feed_window.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(FeedWindow, AsksForOnePieceAtATimeUntilItIsFull) {
  FeedWindow window;
  EXPECT_TRUE(window.asks());
  EXPECT_FALSE(window.asks());
  EXPECT_TRUE(window.on_piece(FeedWindow::kSize, false));
  EXPECT_FALSE(window.asks());
  window.on_consumed(1);
  EXPECT_TRUE(window.asks());
}

TEST(FeedWindow, IgnoresAPieceThatItDidNotAskFor) {
  FeedWindow window;
  EXPECT_FALSE(window.on_piece(FeedWindow::kSize, true));
  EXPECT_TRUE(window.asks());
}

TEST(FeedWindow, IsDrainedWhenTheLastPieceIsConsumed) {
  FeedWindow window;
  EXPECT_FALSE(window.is_drained());
  window.asks();
  window.on_piece(10, true);
  window.on_consumed(9);
  EXPECT_FALSE(window.asks());
  EXPECT_FALSE(window.is_drained());
  window.on_consumed(10);
  EXPECT_TRUE(window.is_drained());
}

TEST(FeedWindow, StopsAskingWhenNoHostWantsMore) {
  FeedWindow window;
  window.on_consumed(std::nullopt);
  EXPECT_FALSE(window.asks());
}

}  // namespace
}  // namespace plaunch
