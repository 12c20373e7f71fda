#include "launcher/job/copy.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr wire::Feed kFeed = wire::Feed::shipped;

size_t asks(Copy& copy) {
  size_t count = 0;
  while (copy.asks()) ++count;
  return count;
}

TEST(ACopy, WaitsForEveryHostsWishesAndThenKeepsToItsWindow) {
  Copy copy(kFeed);
  EXPECT_EQ(asks(copy), 1);
  EXPECT_TRUE(copy.on_piece({.ends_list = true}));
  copy.on_wanted({{{4, 6}}});
  EXPECT_EQ(asks(copy), 0);
  copy.on_wanted({{{0, 1}, {5, 9}}});
  copy.on_consumed({kFeed, 1});
  EXPECT_THAT(copy.asks()->wanted->files, ElementsAre(testing::FieldsAre(0, 1), testing::FieldsAre(4, 9)));
  EXPECT_EQ(asks(copy), Copy::kWindow - 1);
  copy.on_piece({});
  copy.on_consumed({kFeed, 2});
  EXPECT_EQ(asks(copy), 1);
}

TEST(ACopy, IsDoneAfterTheListIfNoHostWantsMore) {
  Copy copy(kFeed);
  asks(copy);
  copy.on_piece({.ends_list = true});
  copy.on_consumed({wire::Feed::carried});
  EXPECT_FALSE(copy.is_done());
  copy.on_consumed({kFeed});
  EXPECT_TRUE(copy.is_done());
  EXPECT_EQ(asks(copy), 0);
  EXPECT_FALSE(copy.on_piece({}));
}

}  // namespace
}  // namespace plaunch
