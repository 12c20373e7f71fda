#include "common/sys/crypto.hpp"
#include "common/sys/process.hpp"
#include "launcher/ssh/known_hosts.hpp"
#include "launcher/ssh/ssh_config_outline.hpp"
#include "orted/start/bootstrap.hpp"
#include "orted/start/host_key.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using namespace std::string_literals;
using Trust = KnownKey::Trust;

std::string key(char filler) { return "\0\0\0\x0bssh-ed25519\0\0\0\x20"s + std::string(32, filler); }

std::vector<size_t> counts(const std::string& file, const Strings& names) {
  KnownHosts known;
  known.add_file(file);
  std::vector<size_t> found;
  for (const auto& keys : known.keys_for(names)) found.push_back(keys.size());
  return found;
}

TEST(KnownHosts, KnowsPatternsPortsAndMarkers) {
  const std::string text = " " + ssh_key_text(key('a')) + " comment\r\n";
  EXPECT_THAT(counts("garbage here now\nA,[b]:2222" + text + "n*,!n2" + text + "@revoked n1" + text +
                         "@novel n1" + text,
                     {"a", "b", "[b]:2222", "n1", "n2"}),
              ElementsAre(1, 0, 1, 2, 0));
}

TEST(KnownHosts, ReadsAndWritesHashesAsSshKeygenDoes) {
  const ScratchFolder folder;
  const std::string file = folder.write(
      "known", formatted("c,a {0}\nb {0}\na {1}\n", ssh_key_text(key('a')), ssh_key_text(key('b'))));
  ASSERT_TRUE(run_captured(helper_program({"ssh-keygen", "-H", "-f", file}), 1min).succeeded);
  EXPECT_THAT(counts(*read_file(file), {"a", "b", "c", "d"}), ElementsAre(2, 1, 1, 0));
  folder.write("known", KnownHosts::line_for("[x]:22", key('a'), true));
  EXPECT_TRUE(run_captured(helper_program({"ssh-keygen", "-F", "[x]:22", "-f", file}), 1min).succeeded);
}

TEST(HostKey, IsJudgedAsSshWould) {
  const auto verdict = [](std::vector<KnownKey> keys, HostKeyPolicy policy) {
    const HostKeyVerdict result = judge_host_key(key('a'), {.keys = std::move(keys)}, {.policy = policy});
    return result.refusal ? result.refusal->cause : result.is_new ? "new" : "accepted";
  };
  EXPECT_EQ(verdict({{Trust::trusted, key('b')}, {Trust::trusted, key('a')}}, HostKeyPolicy::strict),
            "accepted");
  EXPECT_THAT(verdict({}, HostKeyPolicy::strict), HasSubstr("unknown"));
  EXPECT_EQ(verdict({}, HostKeyPolicy::accept_new), "new");
  EXPECT_THAT(verdict({{Trust::trusted, key('b')}}, HostKeyPolicy::accept_new), HasSubstr("changed"));
  EXPECT_EQ(verdict({{Trust::trusted, key('b')}}, HostKeyPolicy::accept_any), "accepted");
  EXPECT_THAT(verdict({{Trust::revoked, key('a')}}, HostKeyPolicy::accept_any), HasSubstr("revoked"));
  EXPECT_THAT(verdict({{Trust::authority, key('a')}}, HostKeyPolicy::strict), HasSubstr("certificate"));
}

std::string real_answer(const std::string& config, const std::string& name) {
  const std::string dump = run_captured(helper_program({"ssh", "-G", "-T", "-F", config, name}), 1min).out;
  Strings lines;
  for (const std::string_view line : split(dump, '\n')) {
    if (!line.starts_with("host ") && !line.starts_with("hostname ")) lines.emplace_back(line);
  }
  return joined(lines, "\n");
}

TEST(SshConfigOutline, HostsThatItCallsAlikeGetTheSameAnswerFromSsh) {
  const ScratchFolder folder;
  const std::string included = folder.write("more", "Host b2\n Port 2\n");
  const std::string config = folder.write("config", formatted(R"(
Host a1 a2
  HostName=%h.example
Host b* !b3
  Include {}
  User bee
Host c?
  UserKnownHostsFile /k/%h
Match host a2.example
  Port 5
Match originalhost d1 user nobody
  Port 6
Match originalhost d2
  Port 6
)",
                                                              included));
  const SshConfigOutline outline({"-F", config}, folder.path());
  std::map<std::string, Strings> groups;
  for (const std::string& name : words_of("a1 a2 b1 b2 b3 b4 c1 c2 d1 d2 d3"))
    groups[outline.of(name).signature].push_back(name);
  for (const auto& entry : groups) {
    for (const std::string& name : entry.second)
      EXPECT_EQ(real_answer(config, name), real_answer(config, entry.second.front())) << name;
  }
  EXPECT_THAT(groups[outline.of("a1").signature], ElementsAre("a1", "b3", "d3"));
  EXPECT_EQ(outline.of("a1").address, "a1.example");
}

TEST(Bootstrap, ReadsAlikeInEveryLoginShell) {
  EXPECT_EQ(bootstrap_script().find_first_of("'!\\\n"), std::string::npos);
}

}  // namespace
}  // namespace plaunch
