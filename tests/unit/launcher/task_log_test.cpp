#include "launcher/client/task_log.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TaskLog log_of(const Strings& commands) { return {{static_cast<uint32_t>(commands.size()), commands}, ""}; }

std::string line(const Strings& commands, Rank task, int status = 0) {
  return log_of(commands).line_for({.task = task, .status = status}, "n1", 0);
}

std::string done(const Strings& commands, const std::string& text) {
  std::vector<uint32_t> tasks;
  for (const RankRange range : log_of(commands).done_in(text, "log")) {
    for (Rank task = range.first; task <= range.last; ++task) tasks.push_back(task);
  }
  return ranges_text(tasks);
}

TEST(ATaskLog, KnowsATaskByItsCommandAndOccurrence) {
  const Strings before{"a", "b", "a", "c\xff"};
  const std::string text = line(before, 2) + line(before, 1, 3) + line(before, 3);
  EXPECT_EQ(done(before, text), "2-3");
  EXPECT_EQ(done({"c\xff", "new", "a", " a ", "b", "a", "c\xfe"}, text), "0,3");
  EXPECT_EQ(done({"a"}, text), "");
}

TEST(ATaskLog, PassesOverALineThatIsTornAnywhere) {
  const Strings commands{"a", "b"};
  const std::string first = line(commands, 0);
  for (size_t size = 0; size + 1 < first.size(); ++size)
    EXPECT_EQ(done(commands, first.substr(0, size) + "\n" + line(commands, 1)), "1") << size;
}

TEST(ATaskLog, RefusesOtherFilesAndNewerVersions) {
  for (const char* text : {"echo hello\n", "{\"version\": 1, \"exit_code\": 0}\n", "[1]\n", "7\n"})
    EXPECT_THAT(error_of([&] { done({"a"}, text); }), HasSubstr("log:1: this is no line of a job log"))
        << text;
  EXPECT_THAT(error_of([] { done({"a"}, "\n{\"version\":2,\"command\":\"a\"}"); }),
              HasSubstr("log:2: a newer plaunch"));
}

TEST(ATaskLog, ReadsVersion1) {
  EXPECT_EQ(done({"a"},
                 "\xef\xbb\xbf"
                 R"({"version":1,"task":9,"command":"a","occurrence":1,"exit_code":0})"
                 "\r\n"),
            "0");
}

}  // namespace
}  // namespace plaunch
