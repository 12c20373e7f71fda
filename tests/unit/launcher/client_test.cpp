// The client's small machines and parsers.

#include "launcher/client/commands_file.hpp"
#include "launcher/client/patience.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using Limit = Blocking::Limit;

/// What is said of one wait in an hour, and when.
Strings verdicts_on(Limit limit, Millis urgent_at = 2h, Millis stopped_until = 0s) {
  Patience patience(30s);
  Strings said;
  for (Millis now = stopped_until; now < 1h; now += Patience::kInterval) {
    for (const auto& verdict : patience.judge({{"/nfs", Instant(), limit}}, now >= urgent_at, Instant(now)))
      said.push_back(formatted("{}: {}", duration_text(now), verdict.text()));
  }
  return said;
}

TEST(Patience, EndsEachKindOfWaitAtItsLimit) {
  EXPECT_THAT(verdicts_on(Limit::launch_timeout), ElementsAre("30 s: got no answer from /nfs within 30 s"));
  EXPECT_THAT(verdicts_on(Limit::mid_job), ElementsAre("30.2 s: still waiting for /nfs after 30 s",
                                                       "600 s: got no answer from /nfs within 600 s"));
  EXPECT_THAT(verdicts_on(Limit::none), ElementsAre("30.2 s: still waiting for /nfs after 30 s"));
}

TEST(Patience, IsShortOnceTheEndIsAskedFor) {
  EXPECT_THAT(verdicts_on(Limit::none, 0s), ElementsAre("2 s: got no answer from /nfs within 2 s"));
  EXPECT_THAT(verdicts_on(Limit::mid_job, 9s), ElementsAre("9 s: got no answer from /nfs within 2 s"));
}

TEST(Patience, DoesNotCountAStop) {
  EXPECT_THAT(verdicts_on(Limit::launch_timeout, 2h, 100s),
              ElementsAre("129 s: got no answer from /nfs within 30 s"));
}

TEST(Blocking, GivesTheInnermostSubjectAndTheLongestLimit) {
  const auto own = [] { return Blocking::wait_of(std::this_thread::get_id()); };
  {
    const Blocking outer("outer", Limit::mid_job);
    {
      const Blocking inner("inner");
      EXPECT_EQ(own()->subject, "inner");
      EXPECT_EQ(own()->limit, Limit::mid_job);
    }
    EXPECT_EQ(own()->subject, "outer");
  }
  EXPECT_FALSE(own());
}

TEST(Escaped, KeepsTextAndShowsWhatATerminalWouldActOn) {
  EXPECT_EQ(escaped("caf\u00e9 \u65e5\t\\x\n"), "caf\u00e9 \u65e5\t\\x\n");
  EXPECT_EQ(escaped("\x1b[2J\r\x7f\xc2\x9b"), R"(\x1b[2J\x0d\x7f\xc2\x9b)");
  EXPECT_EQ(escaped("\x9b|\xe6\x97"), R"(\x9b|\xe6\x97)");
}

TEST(ACommandsFile, TakesItsShellFromTheOptionOrTheFirstLine) {
  EXPECT_THAT(parse_commands("a\n#!/bin/zsh\n", "f", {}).shell, ElementsAre("/bin/sh"));
  EXPECT_THAT(parse_commands("#! /bin/bash -e\na", "f", {}).shell, ElementsAre("/bin/bash", "-e"));
  EXPECT_THAT(parse_commands("#!/bin/bash\na", "f", {"zsh"}).shell, ElementsAre("zsh"));
  for (const char* comment : {"#!! do not edit\na", "#!!!\na", "#!\na", "#!/bin/sh -\na"})
    EXPECT_THAT(parse_commands(comment, "f", {}).shell, ElementsAre("/bin/sh")) << comment;
  EXPECT_THAT(parse_commands("#!/bin/bash\n a\n\n # b\nc", "f", {}).commands, ElementsAre(" a", "c"));
}

TEST(ACommandsFile, WarnsOfBashsRedirectionOnlyWhereShWouldMisreadIt) {
  EXPECT_THAT(parse_commands("a\n\nb &> x\nc &>> y", "f", {}).warnings,
              ElementsAre(HasSubstr("f:3: 'b &> x' (like 1 later line) has '&>'")));
  EXPECT_THAT(parse_commands("#!/usr/bin/env sh\nb &> x", "f", {}).warnings, ElementsAre(HasSubstr("f:2:")));
  for (const char* text :
       {"#!/bin/bash\nb &> x", "bash -c 'b &> x'", R"(echo "\"&>" \&>x)", "a >x 2>&1 # &>"})
    EXPECT_THAT(parse_commands(text, "f", {}).warnings, IsEmpty()) << text;
}

TEST(ACommandsFile, WarnsOfLinesThatTakeItForAScript) {
  EXPECT_THAT(parse_commands("cd a && b\ncd a\nb \\\nc \\\\\nexport A=1", "f", {}).warnings,
              ElementsAre(HasSubstr("f:2: 'cd a' (like 2 later lines) has no bearing on the next line")));
}

}  // namespace
}  // namespace plaunch
