#include "common/files/folder_reader.hpp"

#include <unistd.h>

#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class AFolder : public testing::Test {
 protected:
  AFolder() {
    for (const char* name : {"a.pt", "ckpt/.hidden", "ckpt/b.pt", "ckpt/step/c.pt", "src/ckpt", "src/x[1]"})
      folder_.write(name, name);
    EXPECT_EQ(symlink("ckpt", (folder_.path() + "/linked").c_str()), 0);
  }
  std::string listed(FileFilter filter) const {
    Strings paths;
    const wire::FolderPiece list =
        FolderReader(folder_.path(), std::move(filter), FolderReader::Use::ship).next().value();
    for (const wire::FileEntry& entry : list.entries) paths.push_back(entry.path);
    return joined(paths, " ");
  }

  ScratchFolder folder_;
};

TEST_F(AFolder, PatternsMatchAsInAShell) {
  EXPECT_EQ(listed(FileFilter::matching({"ckpt/*"})), "ckpt/b.pt ckpt/step ckpt/step/c.pt");
  EXPECT_EQ(listed(FileFilter::matching({"./*.pt", "a.*", "none"})), "a.pt");
  EXPECT_EQ(listed(FileFilter::matching({"**/*.pt"})), "a.pt ckpt/b.pt ckpt/step/c.pt");
  EXPECT_EQ(listed(FileFilter::matching({"linked/*.pt"})), "linked/b.pt");
  EXPECT_EQ(listed(FileFilter::matching({"linked"})), "linked");
}

TEST_F(AFolder, AnExcludedNameCountsAtAnyDepthUnlessItHasASlash) {
  EXPECT_EQ(listed(FileFilter::without({"ckpt"})), "a.pt linked src src/x[1]");
  EXPECT_EQ(listed(FileFilter::without({"ckpt/", "*.pt"})), "linked src src/ckpt src/x[1]");
  EXPECT_EQ(listed(FileFilter::without({"./ckpt", FileFilter::literal("src/x[1]")})),
            "a.pt linked src src/ckpt");
}

TEST_F(AFolder, OnlyWantedFilesFollowAndOneThatVanishedIsNamed) {
  FolderReader reader(folder_.path(), FileFilter::matching({"**/*.pt"}), FolderReader::Use::ship);
  reader.next();
  reader.want({{{1, 3}}});
  unlink((folder_.path() + "/ckpt/b.pt").c_str());
  const wire::FolderPiece piece = reader.next().value();
  using End = wire::FileChunk::End;
  using testing::FieldsAre;
  EXPECT_THAT(piece.chunks,
              ElementsAre(FieldsAre(1, End::vanished, "", ""),
                          FieldsAre(2, End::whole, "ckpt/step/c.pt", sha256("ckpt/step/c.pt"))));
  EXPECT_TRUE(piece.is_last);
  EXPECT_FALSE(reader.next());
}

}  // namespace
}  // namespace plaunch
