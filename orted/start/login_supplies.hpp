#pragma once

#include <unistd.h>

#include <map>

#include "common/sys/process.hpp"
#include "orted/start/bootstrap.hpp"
#include "orted/start/identities.hpp"
#include "orted/start/inner_ssh.hpp"
#include "orted/start/lazy_value.hpp"
#include "orted/start/penalties.hpp"

namespace plaunch {

/// What all of a daemon's logins share. What is in files is read off the loop, when it is first needed.
class LoginSupplies {
 public:
  struct Basics {
    DaemonImage image;
    Penalties penalties;
  };

  LoginSupplies(EventLoop& loop, Reaper& reaper, SpawnOptions options, bool is_head, std::string dial_secret)
      : loop_(loop),
        options_(std::make_shared<const SpawnOptions>(std::move(options))),
        is_head_(is_head),
        dial_secret_(std::move(dial_secret)),
        basics_(loop,
                [] {
                  return Basics{DaemonImage(own_executable_path()),
                                Penalties::load(penalties_folder(), std::chrono::system_clock::now())};
                }),
        image_bytes_(loop, [] { return DaemonImage(own_executable_path()).read(); }),
        inner_ssh_(loop, reaper),
        bookkeeper_(loop) {}

  const std::shared_ptr<const SpawnOptions>& options() const { return options_; }
  void add_profiles(const std::map<uint32_t, SshProfile>& profiles) {
    auto wider = std::make_shared<SpawnOptions>(*options_);
    wider->profiles.insert(profiles.begin(), profiles.end());
    earlier_options_.push_back(std::exchange(options_, std::move(wider)));
  }
  bool is_head() const { return is_head_; }
  const std::string& dial_secret() const { return dial_secret_; }

  InnerSshInquiry& inner_ssh() { return inner_ssh_; }
  LazyValue<Basics>& basics() { return basics_; }
  LazyValue<std::string>& image_bytes() { return image_bytes_; }
  LazyValue<Identities>& identities(uint32_t profile) {
    // The agent is waited for a little longer than the host, whose time-out then names it.
    const auto find = [options = options_, profile] {
      return find_identities(options->profiles.at(profile), options->launch_timeout + 1s);
    };
    return identities_.try_emplace(profile, loop_, find).first->second;
  }

  /// Whether a host's sshd gives penalties, once an attempt has shown it.
  std::map<HostId, bool>& gives_penalties() { return gives_penalties_; }
  void store_penalty(const std::string& account, Penalties::Time clear_at) {
    try {
      bookkeeper_.run([=] { Penalties::store(penalties_folder(), account, clear_at); }, [](const auto&) {});
    } catch (const Error&) {
      // With no thread to write it, only this daemon knows of the penalty.
    }
  }

 private:
  // Not in the home folder: the account is that of this host's address.
  static std::string penalties_folder() { return formatted("/tmp/plaunch-{}.penalties", getuid()); }

  EventLoop& loop_;
  std::shared_ptr<const SpawnOptions> options_;
  std::vector<std::shared_ptr<const SpawnOptions>> earlier_options_;  // logins may still refer to them
  bool is_head_;
  std::string dial_secret_;
  LazyValue<Basics> basics_;
  LazyValue<std::string> image_bytes_;
  std::map<uint32_t, LazyValue<Identities>> identities_;
  std::map<HostId, bool> gives_penalties_;
  InnerSshInquiry inner_ssh_;
  Worker bookkeeper_;
};

}  // namespace plaunch
