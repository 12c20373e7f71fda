#include "launcher/control/examination.hpp"

namespace plaunch {

using namespace wire;

Examination::Examination(Send send, RunId run, JobDescription job, std::vector<HostId> hosts,
                         std::string address)
    : Errand(std::move(send), run, std::move(job), std::move(hosts)),
      question_{std::move(address)},
      awaited_(this->hosts().begin(), this->hosts().end()) {}

void Examination::receive(JobUp message) {
  if (const auto* ready = std::get_if<Ready>(&message)) {
    for (const Ready::Group& group : ready->groups) {
      const bool lacks_interface =
          !group.programs.empty() && group.programs.front().problem == Problem::no_interface;
      for (const Ready::Member& member : group.members) {
        if (awaited_.erase(member.host) > 0) ready_.insert(member.host);
        if (lacks_interface) findings_[member.host].push_back({Fault::Kind::no_interface});
        if (member.host != hosts().front()) continue;
        if (hosts().size() > 1) question_.port = member.free_port;
        if (!member.address.empty()) question_.address = member.address;
      }
    }
  }
  if (auto* examined = std::get_if<Examined>(&message)) {
    for (Examined::Member& member : examined->members) {
      if (awaited_.erase(member.host) > 0)
        std::ranges::move(member.faults, std::back_inserter(findings_[member.host]));
    }
  }
  go_on();
}

void Examination::on_fault(HostId host, const Fault& fault) {
  if (awaited_.erase(host) + ready_.erase(host) > 0) findings_[host].push_back(fault);
  go_on();
}

void Examination::go_on() {
  if (awaited_.empty() && !std::exchange(has_asked_, true)) {
    awaited_ = std::exchange(ready_, {});
    send(question_);
  }
  if (awaited_.empty()) finish();
}

std::vector<Fault> Examination::findings_of(HostId host) const {
  return findings_.contains(host) ? findings_.at(host) : std::vector<Fault>();
}

}  // namespace plaunch
