#include "orted/files/shipped_folder.hpp"

#include <unistd.h>

#include "common/files/folder_reader.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class Shipping : public testing::Test {
 protected:
  std::unique_ptr<ShippedFolder> job(const std::string& id) const {
    return std::make_unique<ShippedFolder>(home_.path() + "/.plaunch/work", "name", id, RunId{1});
  }
  /// Returns the bytes that it took.
  size_t copy(Receiver& to, size_t most_pieces = SIZE_MAX) const {
    FolderReader reader(source_.path(), {}, FolderReader::Use::ship);
    to.take(reader.next().value());
    reader.want(to.wanted());
    size_t bytes = 0;
    for (; !to.has_all() && most_pieces > 0; --most_pieces) {
      const wire::FolderPiece piece = reader.next().value();
      to.take(piece);
      bytes = piece.bytes_sent;
    }
    return bytes;
  }
  size_t ship() const { return copy(*job("alone")); }
  std::string at_work(const std::string& name) const { return home_.path() + "/.plaunch/work/name/" + name; }
  std::string journal() const { return home_.path() + "/.plaunch/shipped/name/journal"; }
  /// The kernel's clock for files is coarse.
  std::string edit(const std::string& name, const std::string& text) {
    std::string path = source_.write(name, text);
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {++seconds_, 0}}};
    utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
    return path;
  }

  ScratchFolder source_;
  ScratchFolder home_;
  time_t seconds_ = 1000;
};

TEST_F(Shipping, ARanksChangeLastsUntilTheSourceChanges) {
  edit("a", "one");
  EXPECT_EQ(ship(), 3);
  home_.write(".plaunch/work/name/a", "mine");
  EXPECT_EQ(ship(), 0);
  edit("a", "one");
  ship();
  EXPECT_EQ(read_file(at_work("a")), "mine");
  edit("a", "two");
  ship();
  EXPECT_EQ(read_file(at_work("a")), "two");
  unlink(at_work("a").c_str());
  EXPECT_EQ(ship(), 3);
}

TEST_F(Shipping, ACopyThatIsCutOffLeavesTheOldFileAndGoesOnLater) {
  edit("a", "small");
  edit("b", "old");
  ship();
  edit("a", "newer");
  edit("b", std::string(1'000'000, 'x'));
  copy(*job("cut"), 2);
  EXPECT_EQ(read_file(at_work("b")), "old");
  EXPECT_THAT(names_in(at_work("")), ElementsAre("a", "b"));
  EXPECT_EQ(ship(), 1'000'000);
}

TEST_F(Shipping, AChangeThatTheJournalMissedIsUndoneWithItsSource) {
  edit("a", "one");
  ship();
  edit("a", "two");
  edit("b", "in the way of a folder");
  home_.write(".plaunch/work/name/b/file", "");
  EXPECT_THAT(error_of([&] { ship(); }), HasSubstr("name/b: directory not empty"));
  unlink(edit("b", "").c_str());
  edit("a", "one");
  ship();
  EXPECT_EQ(read_file(at_work("a")), "one");
}

TEST_F(Shipping, ACarriedLinkComesAfterWhatItLeadsTo) {
  edit("step/model", std::string(1'000'000, 'x'));
  EXPECT_EQ(symlink("step", (source_.path() + "/latest").c_str()), 0);
  CarriedFiles cut_off(home_.path());
  copy(cut_off, 1);
  EXPECT_EQ(link_target(home_.path() + "/latest"), "");
  CarriedFiles whole(home_.path());
  copy(whole);
  EXPECT_EQ(link_target(home_.path() + "/latest"), "step");
}

TEST_F(Shipping, FilesAreAddedUnderARunningJobButNotChanged) {
  edit("a", "one");
  auto running = job("first");
  copy(*running);
  running->hold();
  edit("b", "new");
  EXPECT_EQ(ship(), 3);
  for (const char* text : {"two", "longer"}) {
    edit("a", text);
    EXPECT_EQ(error_of([&] { ship(); }), "first a");
  }
  EXPECT_EQ(read_file(at_work("a")), "one");
  running.reset();
  EXPECT_EQ(ship(), 6);
}

TEST_F(Shipping, AJobDoesNotStartOnWhatAnotherShippedMeanwhile) {
  edit("a", "one");
  const auto slow = job("slow");
  copy(*slow);
  edit("a", "two");
  ship();
  EXPECT_EQ(error_of([&] { slow->hold(); }), "alone a");
}

TEST_F(Shipping, OneOfTheHostsThatShareAHomeWrites) {
  edit("a", "one");
  const auto first = job("same");
  const auto second = job("same");
  FolderReader reader(source_.path(), {}, FolderReader::Use::ship);
  const wire::FolderPiece list = reader.next().value();
  first->take(list);
  second->take(list);
  EXPECT_TRUE(second->has_all());
  first->take(reader.next().value());
  EXPECT_EQ(error_of([&] { second->hold(); }), "(no error)");
}

TEST_F(Shipping, AJournalThatIsTornAnywhereCostsOnlyACopy) {
  edit("a", "one");
  edit("b", "two");
  ship();
  const std::string whole = read_file(journal()).value();
  for (size_t size = 0; size < whole.size(); size += 7) {
    home_.write(".plaunch/shipped/name/journal", whole.substr(0, size));
    EXPECT_GT(ship(), 0) << size;
    EXPECT_EQ(ship(), 0) << size;
  }
  home_.write(".plaunch/shipped/name/journal", "plaunch shipped 2\n");
  EXPECT_THAT(error_of([&] { ship(); }), HasSubstr("a newer plaunch"));
}

TEST(AShipJournal, KeepsTheBytesOfVersion1) {
  EXPECT_EQ(
      to_hex(wire::to_frame(ShippedFile{{"a", wire::FileEntry::Kind::link, 2, 3, 4, 5, "t"}, "h", "j"})),
      "330000000307010000006102020000000300000000000000040000000000000005000000000000000100000074010000006801"
      "00"
      "00006a");
}

TEST_F(Shipping, CarryingNeverReplacesANewerFile) {
  home_.write("newer", "mine");
  edit("newer", "theirs");
  edit("missing", "theirs");
  const std::array<timespec, 2> long_ago{{{0, UTIME_NOW}, {1, 0}}};
  utimensat(AT_FDCWD, home_.write("older", "mine").c_str(), long_ago.data(), 0);
  edit("older", "theirs");
  CarriedFiles files(home_.path());
  copy(files);
  for (const char* name : {"newer", "missing", "older"})
    EXPECT_EQ(read_file(home_.path() + "/" + name), name == std::string("newer") ? "mine" : "theirs");
}

}  // namespace
}  // namespace plaunch
