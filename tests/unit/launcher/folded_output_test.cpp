#include "launcher/client/folded_output.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

std::string under(std::string_view heading, std::string_view text) {
  return formatted("----------------\n{}\n----------------\n{}", heading, text);
}

TEST(FoldedOutput, PrintsEachTextOnceInTheOrderOfItsFirstRank) {
  FoldedOutput output;
  output.add(3, "n4", "other");
  output.add(4, "n5", "same\n");
  output.add(1, "n2", "sa");
  output.add(0, "n1", "same\n");
  output.add(1, "n2", "me\n");
  output.add(2, "n3", "");
  EXPECT_EQ(output.take(), under("n[1-2,5]", "same\n") + under("n4", "other\n"));
  EXPECT_EQ(output.take(), "");
}

TEST(FoldedOutput, NamesRanksOnlyWhereAHostsRanksDiffer) {
  FoldedOutput output;
  const Strings texts{"a\n", "b\n", "a\n", "a\n", "c\n", "c\n"};
  for (Rank rank = 0; rank < texts.size(); ++rank) output.add(rank, formatted("n{}", rank / 2), texts[rank]);
  EXPECT_EQ(output.take(),
            under("n[0-1] (ranks 0,2-3)", "a\n") + under("n0 (rank 1)", "b\n") + under("n2", "c\n"));
}

TEST(FoldedOutput, KeepsATasksTriesOnTwoHostsApart) {
  FoldedOutput output;
  output.add(0, "n0", "failed\n");
  output.add(0, "n1", "done\n");
  EXPECT_EQ(output.take(), under("n0", "failed\n") + under("n1", "done\n"));
}

}  // namespace
}  // namespace plaunch
