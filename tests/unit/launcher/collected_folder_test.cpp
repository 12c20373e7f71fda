#include "launcher/client/collected_folder.hpp"

#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using wire::FileEntry;
using Kind = FileEntry::Kind;

class Collecting : public testing::Test {
 protected:
  /// A host sends these, and the last is a file that says "new".
  std::string sends(const std::vector<FileEntry>& entries, const std::string& host = "n1") {
    return error_of([&] {
      CollectedFolder(results_, host)
          .take({entries,
                 true,
                 {{static_cast<uint32_t>(entries.size() - 1), wire::FileChunk::End::whole, "new"}},
                 true});
    });
  }
  static FileEntry file(std::string path) { return {std::move(path), Kind::file, 04644}; }

  ScratchFolder scratch_;
  std::string outside_ = scratch_.write("outside/file", "old");
  std::string results_ = scratch_.path() + "/results";
};

TEST_F(Collecting, NothingThatAHostSendsLeadsOutside) {
  const FileEntry to_folder{.path = "link", .kind = Kind::link, .target = folder_of(outside_)};
  for (const std::string& path :
       Strings{"../../outside/file", outside_, "a/../../../outside/file", "", "..", std::string("..\0/x", 5)})
    EXPECT_THAT(sends({file(path)}), HasSubstr("no path within")) << path;
  EXPECT_THAT(sends({to_folder, file("link/file")}), HasSubstr("cannot write"));
  EXPECT_THAT(sends({to_folder, {"link", Kind::folder, 0}, file("x")}), HasSubstr("cannot write"));
  EXPECT_EQ(sends({{.path = "link", .kind = Kind::link, .target = outside_}, file("link")}), "(no error)");
  EXPECT_EQ(sends({file("outside/file")}, ".."), "(no error)");
  EXPECT_EQ(sends({file("file")}, "../outside"), "(no error)");
  EXPECT_EQ(read_file(outside_), "old");
  EXPECT_THAT(names_in(folder_of(outside_)), ElementsAre("file"));
  EXPECT_THAT(names_in(scratch_.path()), ElementsAre("outside", "results"));
}

TEST_F(Collecting, AFileThatWasNotListedIsRefused) {
  EXPECT_THAT(error_of([&] { CollectedFolder(results_, "n1").take({.chunks = {{7}}}); }),
              HasSubstr("had not listed"));
}

TEST_F(Collecting, EarlierResultsAreRenamed) {
  scratch_.write("results/n1/file", "second");
  scratch_.write("results/n1.1/file", "first");
  sends({file("file")});
  EXPECT_EQ(read_file(results_ + "/n1.1/file"), "first");
  EXPECT_EQ(read_file(results_ + "/n1.2/file"), "second");
  EXPECT_EQ(read_file(results_ + "/n1/file"), "new");
  EXPECT_EQ(status_of(results_ + "/n1/file")->st_mode & 07777, 0644);
}

}  // namespace
}  // namespace plaunch
