#include <set>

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

KnownKey trusted(char filler) { return {Trust::trusted, key(filler)}; }
std::string line(std::string_view hosts, char filler) {
  return formatted("{} {}\n", hosts, ssh_key_text(key(filler)));
}

/// For each name, its keys' fillers; a - marks one that is revoked, and a + an authority.
Strings found(const std::string& file, const Strings& names, uint64_t most_tries = KnownHosts::kMostTries) {
  KnownHosts known;
  known.add_file(file);
  Strings texts;
  for (const auto& keys : known.keys_for(names, most_tries)) {
    texts.emplace_back();
    for (const KnownKey& each : keys) {
      texts.back() += each.trust == Trust::revoked ? "-" : each.trust == Trust::authority ? "+" : "";
      texts.back() += each.blob.back();
    }
  }
  return texts;
}

TEST(KnownHosts, KnowsPatternsPortsAndMarkers) {
  const std::string file =
      "garbage here now\nA,[b]:2222 " + ssh_key_text(key('a')) + " comment\r\n" + line("n*,!n2", 'b') +
      line("@revoked n1", 'c') + line("@novel n1", 'd') + line("@cert-authority *n2", 'e') + line("#a", 'f') +
      line("@cert-authority\ta", 'g') + line("\va", 'h') + "b\t" + ssh_key_text(key('i')) + "\r\n";
  EXPECT_THAT(found(file, {"a", "b", "[b]:2222", "n1", "n2"}), ElementsAre("a", "i", "a", "b-c", "+e"));
}

TEST(KnownHosts, ReadsAndWritesHashesAsSshKeygenDoes) {
  const ScratchFolder folder;
  const std::string file = folder.write("known", line("c,a", 'a') + line("b", 'c') + line("a", 'b'));
  ASSERT_TRUE(run_captured(helper_program({"ssh-keygen", "-H", "-f", file}), 1min).succeeded);
  ASSERT_THAT(*read_file(file), testing::StartsWith("|1|"));
  EXPECT_THAT(found(*read_file(file), {"a", "b", "c", "d"}), ElementsAre("ab", "c", "a", ""));
  folder.write("known", KnownHosts::line_for("[x]:22", key('a'), true));
  EXPECT_THAT(*read_file(file), testing::StartsWith("|1|"));
  EXPECT_THAT(run_captured(helper_program({"ssh-keygen", "-F", "[x]:22", "-f", file}), 1min).out,
              HasSubstr(ssh_key_text(key('a'))));
}

TEST(KnownHosts, TakesAFewTriesForEachLineOrElseRefuses) {
  Strings names;
  std::string wildcards, hashed, reversed, foreign;
  for (int i = 0; i < 300; ++i) {
    names.push_back(formatted("node{}.rack{}.org", i, i));
    wildcards += line(formatted("node*.rack{}.org", i), 'a') + line(formatted("node{}.*.org", i), 'b');
    hashed += KnownHosts::line_for(names.back(), key('a'), true);
    reversed.insert(0, KnownHosts::line_for(names.back(), key('a'), true));
    foreign += KnownHosts::line_for(std::to_string(i), key('a'), true);
  }
  EXPECT_EQ(found(wildcards, names, 1200), Strings(300, "ab"));
  EXPECT_EQ(found(hashed, names, 1200), Strings(300, "a"));
  EXPECT_EQ(found(reversed, names, 1200), Strings(300, "a"));
  EXPECT_EQ(error_of([&] { found(foreign, names, 1200); }),
            "its 300 hashed lines and its wildcards take more than the limit of 1200 tries for 300 names");
}

TEST(HostKey, IsJudgedAsSshWould) {
  const auto verdict = [](std::vector<KnownKey> keys, HostKeyPolicy policy,
                          NewKeys new_keys = NewKeys::recorded) {
    const HostKeyVerdict result =
        judge_host_key(key('a'), {.keys = std::move(keys)}, {.policy = policy, .new_keys = new_keys});
    return result.refusal ? result.refusal->cause : result.is_new ? "new" : "accepted";
  };
  EXPECT_EQ(verdict({trusted('b'), trusted('a')}, HostKeyPolicy::strict), "accepted");
  EXPECT_THAT(verdict({}, HostKeyPolicy::strict), HasSubstr("unknown"));
  EXPECT_EQ(verdict({}, HostKeyPolicy::accept_new), "new");
  EXPECT_THAT(verdict({trusted('b')}, HostKeyPolicy::accept_new), HasSubstr("changed"));
  EXPECT_EQ(verdict({trusted('b')}, HostKeyPolicy::accept_any), "accepted");
  EXPECT_THAT(verdict({{Trust::revoked, key('a')}}, HostKeyPolicy::accept_any), HasSubstr("revoked"));
  EXPECT_THAT(verdict({trusted('a'), {Trust::revoked, key('a')}}, HostKeyPolicy::strict),
              HasSubstr("revoked"));
  EXPECT_THAT(verdict({{Trust::authority, key('a')}}, HostKeyPolicy::strict), HasSubstr("certificate"));
  EXPECT_THAT(verdict({{Trust::not_for_address, key('a')}}, HostKeyPolicy::accept_new),
              HasSubstr("CheckHostIP"));
  EXPECT_THAT(verdict({{Trust::not_for_address, key('b')}}, HostKeyPolicy::accept_new), HasSubstr("changed"));
  EXPECT_EQ(verdict({{Trust::trusted_without_port, key('a')}}, HostKeyPolicy::strict), "accepted");
  EXPECT_EQ(verdict({{Trust::trusted_without_port, key('b')}}, HostKeyPolicy::accept_new), "new");
  EXPECT_THAT(verdict({{Trust::trusted, "\0\0\0\7ssh-rsa"s}}, HostKeyPolicy::accept_new),
              HasSubstr("no host key of a type"));
  for (const HostKeyPolicy policy : {HostKeyPolicy::accept_new, HostKeyPolicy::accept_any})
    EXPECT_THAT(verdict({}, policy, NewKeys::refused), HasSubstr("UserKnownHostsFile none"));
}

TEST(HostKey, RsaIsHeldToItsRequiredSize) {
  const std::string blob = "\0\0\0\7ssh-rsa\0\0\0\1\3\0\0\0\x81\0"s + std::string(128, '\xff');
  const Route route{.keys = {{Trust::trusted, blob}}};
  EXPECT_FALSE(judge_host_key(blob, route, {.least_rsa_bits = 1024}).refusal);
  EXPECT_THAT(judge_host_key(blob, route, {.least_rsa_bits = 1025}).refusal.value().cause,
              HasSubstr("RequiredRSASize"));
}

TEST(HostKey, AlgorithmsAreInTheOrderOfSsh) {
  const auto order = [](std::vector<KnownKey> keys, bool keeps_order = false) {
    const SshProfile profile{
        .host_key_algorithms =
            words_of("ssh-ed25519-cert-v01@openssh.com ssh-ed25519 ecdsa-sha2-nistp256 rsa-sha2-512"),
        .keeps_key_order = keeps_order};
    return joined(ssh_host_key_order({.keys = std::move(keys)}, profile), " ");
  };
  const std::string rsa = "\0\0\0\7ssh-rsa"s;
  const std::string unchanged =
      "ssh-ed25519-cert-v01@openssh.com ssh-ed25519 ecdsa-sha2-nistp256 rsa-sha2-512";
  EXPECT_EQ(order({{Trust::trusted, rsa}}),
            "rsa-sha2-512 ssh-ed25519-cert-v01@openssh.com ssh-ed25519 ecdsa-sha2-nistp256");
  EXPECT_EQ(order({{Trust::trusted, rsa}}, true), unchanged);
  EXPECT_EQ(order({{Trust::trusted, rsa}, trusted('a')}), unchanged);
  EXPECT_EQ(order({{Trust::trusted_without_port, rsa}}), unchanged);
}

TEST(HostKey, Libssh2SkipsNoAlgorithmThatSshMightAgreeOn) {
  const SshProfile profile{.host_key_algorithms = words_of(
                               "ssh-ed25519-cert-v01@openssh.com ecdsa-sha2-nistp256 ssh-novel ssh-ed25519")};
  EXPECT_THAT(host_key_preference({}, profile), ElementsAre("ecdsa-sha2-nistp256"));
}

std::string real_answer(const std::string& config, const std::string& name) {
  const Captured answer = run_captured(helper_program({"ssh", "-G", "-T", "-F", config, name}), 1min);
  EXPECT_TRUE(answer.succeeded) << answer.err;
  Strings lines;
  for (const std::string_view each : split(answer.out, '\n')) {
    if (!each.starts_with("host ") && !each.starts_with("hostname ")) lines.emplace_back(each);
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
  SshConfigOutline outline({"-F", config}, {{{config, *read_file(config)}, {included, *read_file(included)}}},
                           {folder.path()});
  std::map<std::string, Strings> groups;
  const auto group_of = [&](const std::string& name) -> Strings& {
    return groups[formatted("{} {}", outline.of(name).signature, outline.of(name).port.value_or(0))];
  };
  for (const std::string& name : words_of("a1 a2 b1 b2 b3 b4 c1 c2 d1 d2 d3")) group_of(name).push_back(name);
  for (const auto& entry : groups) {
    for (const std::string& name : entry.second)
      EXPECT_EQ(real_answer(config, name), real_answer(config, entry.second.front())) << name;
  }
  EXPECT_THAT(group_of("a1"), ElementsAre("a1", "b3", "d3"));
  EXPECT_THAT(group_of("b1"), ElementsAre("b1", "b4"));
  EXPECT_EQ(outline.of("a1").address, "a1.example");
  EXPECT_EQ(outline.of("a2").port, 5);
}

TEST(SshConfigOutline, SharesNothingWhereItCannotPlaceEveryFile) {
  const auto shares = [](const std::optional<std::vector<SshConfigFile>>& files) {
    SshConfigOutline outline({}, files, {"/h"});
    return outline.of("a").signature == outline.of("b").signature;
  };
  EXPECT_TRUE(shares({{{"/h/.ssh/config", "Include x*"}, {"/h/.ssh/x1", ""}, {"/opt/etc/ssh_config", ""}}}));
  EXPECT_FALSE(shares(
      {{{"/h/.ssh/config", ""}, {"/opt/etc/ssh_config", "Include x"}, {"/opt/etc/x", "Host a\nUser u"}}}));
  EXPECT_FALSE(shares({{{"/h/.ssh/config", ""}, {"/h/.ssh/x1", ""}}}));
  EXPECT_FALSE(shares({{{"/h/.ssh/config", "Include %h"}}}));
  EXPECT_FALSE(shares({{{"/h/.ssh/config", "Match novel x\nUser u"}}}));
  EXPECT_FALSE(shares(std::nullopt));
}

TEST(SshConfigOutline, TakesAFewTriesForEachBlockOrElseRefuses) {
  const auto groups = [](std::string_view block) {
    std::string text;
    for (int i = 0; i < 300; ++i) text += replaced(block, "N", std::to_string(i));
    SshConfigOutline outline({}, {{{"/h/.ssh/config", text}}}, {"/h"}, 3000);
    std::set<std::string> signatures;
    for (int i = 0; i < 300; ++i) signatures.insert(outline.of(formatted("n{}.x", i)).signature);
    return signatures.size();
  };
  EXPECT_EQ(groups("Host nN.x\n Hostname hN\n Port 1N\n"), 1);
  EXPECT_EQ(groups("Host nN.*\n User u\n"), 1);
  EXPECT_EQ(groups("Match host *nN.x\n User uN\n"), 300);
  EXPECT_THAT(error_of([&] { groups("Host *N*\n User u\n"); }), HasSubstr("the limit of 3000 tries"));
}

TEST(Bootstrap, ReadsAlikeInEveryLoginShell) {
  EXPECT_EQ(bootstrap_script().find_first_of("'!\\\n"), std::string::npos);
}

}  // namespace
}  // namespace plaunch
