#include "common/hardware/locality.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(Locality, NamesEveryPartThatTheCpusTouch) {
  EXPECT_THAT(localities_of({{2, 3}, {}, {3, 4}}, "pack:2 [numa] l3:1 l2:2 core:1 pu:2"),
              ElementsAre("NM0:SK0:L30:L21:CR1:HT2-3", "", "NM0-1:SK0-1:L30-1:L21-2:CR1-2:HT3-4"));
}

}  // namespace
}  // namespace plaunch
