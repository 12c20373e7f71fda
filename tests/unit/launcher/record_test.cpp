#include "launcher/client/record.hpp"

#include "launcher/ctl/listing.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

// A record of version 1. Every later plaunch must open it, so these may never change.
constexpr std::string_view kJobJson =
    R"({"version":1,"id":"ab12","machine":"login","pid":42,"process":"boot:7","submitted":1700000000000,)"
    R"("command":"./a b","pool":"lab","tag_output":true,"timestamp_output":false,"fold_output":true,)"
    R"("show_ranks":[[0,0],[2,5]]})"
    "\n";
constexpr std::string_view kStatusJson =
    R"({"exit_code":3,"error":"it failed","ranks":6,"output_is_whole":false})";
constexpr std::string_view kOutput =
    "out 0 n0 1700000000001 6\nhello\n"
    "err 5 n1 1700000000002 3\na\nb"
    "msg - - 1700000000003 10\nit failed\n";

const Strings kEntries{"0 out n0 1700000000001 hello\n", "5 err n1 1700000000002 a\nb",
                       "- err - 1700000000003 it failed\n"};

std::string text_of(const RecordEntry& entry) {
  return formatted("{} {} {} {} {}", entry.rank ? std::to_string(*entry.rank) : "-",
                   entry.stream == Stream::out ? "out" : "err", entry.host, milliseconds_of(entry.time),
                   entry.data);
}

Strings entries_in(EntryReader& reader, std::initializer_list<std::string_view> pieces) {
  Strings entries;
  for (const std::string_view piece : pieces) {
    reader.feed(piece);
    while (const auto entry = reader.next()) entries.push_back(text_of(*entry));
  }
  return entries;
}

class ARecord : public testing::Test {
 protected:
  RecordWriter& create() {
    const RecordHeader header{
        "ab12",        "login", 42,    "boot:7",
        1700000000000, "./a b", "lab", {.tag = true, .shown_ranks = {{0, 0}, {2, 5}}, .fold = true}};
    return writer_.emplace(loop_, scratch_.path(), header, [this](uint64_t cost, int error) {
      EXPECT_EQ(error, 0);
      written_ += cost;
      loop_.stop();
    });
  }
  std::string file(const std::string& name) const {
    return read_file(folder_ + "/" + name).value_or("(missing)");
  }

  const ScratchFolder scratch_;
  const std::string folder_ = scratch_.path() + "/ab12";
  EventLoop loop_;
  std::optional<RecordWriter> writer_;
  uint64_t written_ = 0;
};

TEST_F(ARecord, ShowsWhetherItsWriterStillHasIt) {
  create();
  EXPECT_TRUE(is_being_written(folder_));
  writer_.reset();
  EXPECT_FALSE(is_being_written(folder_));
}

TEST_F(ARecord, OfVersion1AlwaysOpens) {
  scratch_.write("ab12/job.json", kJobJson);
  scratch_.write("ab12/status.json", kStatusJson);
  const RecordHeader job = read_record_header(folder_);
  EXPECT_EQ(formatted("{}|{}|{}|{}|{}|{}|{}", job.id, job.machine, job.pid, job.process, job.submitted,
                      job.command, job.pool),
            "ab12|login|42|boot:7|1700000000000|./a b|lab");
  EXPECT_EQ(std::tuple(job.output.tag, job.output.timestamp, job.output.fold), std::tuple(true, false, true));
  EXPECT_THAT(job.output.shown_ranks, ElementsAre(testing::FieldsAre(0, 0), testing::FieldsAre(2, 5)));
  EXPECT_THAT(read_record_status(folder_), testing::FieldsAre(3, "it failed", 6, false));
}

TEST_F(ARecord, IsWrittenInVersion1) {
  RecordWriter& writer = create();
  EXPECT_THAT(read_record_status(folder_), testing::FieldsAre(std::nullopt, "", 0, true));
  const WallTime start(1700000000000ms);
  writer.write({0, Stream::out, "n0", start + 1ms, "hello\n"}, 10);
  writer.write({5, Stream::err, "n1", start + 2ms, "a\nb"}, 20);
  writer.write({.time = start + 3ms, .data = "it failed\n"}, 0);
  while (!writer.is_idle()) loop_.run();
  writer.set_report("{}");
  writer.set_status({3, "it failed", 6, false});
  EXPECT_EQ(written_, 30);
  EXPECT_EQ(file("job.json"), kJobJson);
  EXPECT_EQ(file("output"), kOutput);
  EXPECT_EQ(file("report.json"), "{}");
  EXPECT_EQ(trimmed(file("status.json")), kStatusJson);
  writer.remove();
  EXPECT_EQ(file("job.json"), "(missing)");
}

TEST_F(ARecord, NeverReplacesAnother) {
  scratch_.write("ab12/job.json", "theirs");
  EXPECT_THAT(error_of([&] { create(); }), HasSubstr("cannot make the job's record " + folder_));
  EXPECT_EQ(file("job.json"), "theirs");
}

TEST_F(ARecord, CutsAVeryLongErrorToTheRoomOfItsStatus) {
  RecordWriter& writer = create();
  const size_t room = file("status.json").size();
  // These take more room in JSON, and a cut may fall inside the last.
  for (const std::string_view filler : {"x", "\x01", "\xff", "€"}) {
    std::string error = "first words ";
    while (error.size() < 100'000) error += filler;
    writer.set_status({1, error});
    EXPECT_EQ(file("status.json").size(), room);
    EXPECT_THAT(read_record_status(folder_).error,
                testing::AllOf(testing::StartsWith("first words "), testing::EndsWith("...")));
  }
}

TEST_F(ARecord, IsRefusedIfItIsNewerDamagedOrMissing) {
  const auto refusal = [&](std::string_view text) {
    scratch_.write("ab12/job.json", text);
    return error_of([&] { read_record_header(folder_); });
  };
  EXPECT_THAT(refusal(R"({"version":99})"), HasSubstr("was written by a newer plaunch (format 99"));
  for (const std::string& text :
       {std::string(kJobJson.substr(0, 40)), std::string("[]"), replaced(kJobJson, "42", "\"42\"")})
    EXPECT_THAT(refusal(text), HasSubstr("job.json is damaged"));
  EXPECT_THAT(error_of([&] { read_record_status(folder_); }),
              HasSubstr("cannot read " + folder_ + "/status.json"));
}

TEST_F(ARecord, IsDamagedIfANumberDoesNotFit) {
  for (const std::string number : {"1e45", "4294967338", "4.5"}) {
    scratch_.write("ab12/job.json", replaced(kJobJson, "42", number));
    EXPECT_THAT(error_of([&] { read_record_header(folder_); }), HasSubstr("job.json is damaged")) << number;
    scratch_.write("ab12/status.json", replaced(kStatusJson, "3", number));
    EXPECT_THAT(error_of([&] { read_record_status(folder_); }), HasSubstr("status.json is damaged"))
        << number;
  }
}

TEST(ARecordsReport, IsShownAsTextOrNamedAsDamaged) {
  const std::string report =
      R"({"ranks":[{"rank":0,"host":"n\u001b1","pid":42,"exit_code":3,"signal":null,"seconds":1.5,)"
      R"("max_rss_bytes":2048,"gpus":[]}]})";
  const std::string table = ctl::ended_ranks_table(report, "r.json");
  EXPECT_THAT(table, HasSubstr("exited with 3"));
  EXPECT_THAT(table, testing::Not(HasSubstr("\x1b")));
  for (const std::string& text : {report.substr(0, 40), replaced(report, "2048", "1e45")})
    EXPECT_THAT(error_of([&] { ctl::ended_ranks_table(text, "r.json"); }), HasSubstr("r.json is damaged"));
}

TEST(EntryReader, ReadsVersion1CutAtEveryByte) {
  for (size_t cut = 0; cut <= kOutput.size(); ++cut) {
    EntryReader reader;
    EXPECT_EQ(entries_in(reader, {kOutput.substr(0, cut), kOutput.substr(cut)}), kEntries) << cut;
    EXPECT_FALSE(reader.rest());
  }
}

TEST(EntryReader, GivesWhatThereIsOfATornLastEntry) {
  EntryReader in_data;
  EXPECT_EQ(entries_in(in_data, {kOutput, "out 1 n0 5 6\nhel"}), kEntries);
  EXPECT_EQ(text_of(in_data.rest().value()), "1 out n0 5 hel");
  EXPECT_FALSE(in_data.rest());
  EntryReader in_heading;
  EXPECT_EQ(entries_in(in_heading, {kOutput, "out 1 n"}), kEntries);
  EXPECT_FALSE(in_heading.rest());
}

TEST(EntryReader, RefusesDamage) {
  for (const std::string& bytes :
       Strings{"\n", "log 0 n0 1 1\nx", "out - n0 1 1\nx", "out 0 n0 1 -1\nx", "out 0 n0 1\nx",
               "out 0 n0 99999999999999999 1\nx", std::string(2000, '\0')}) {
    EntryReader reader;
    EXPECT_EQ(error_of([&] { entries_in(reader, {bytes}); }), "an entry has no heading") << bytes;
  }
}

TEST(RecordsFolder, IgnoresAStateHomeThatIsNotAbsolute) {
  EXPECT_EQ(records_folder({{"XDG_STATE_HOME", "/s"}, {"HOME", "/h"}}), "/s/plaunch/jobs");
  EXPECT_EQ(records_folder({{"XDG_STATE_HOME", "s"}, {"HOME", "/h"}}), "/h/.local/state/plaunch/jobs");
}

}  // namespace
}  // namespace plaunch
