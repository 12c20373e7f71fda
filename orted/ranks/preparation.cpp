#include "orted/ranks/preparation.hpp"

#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

using namespace wire;

// Long enough for the first packet to be sent twice more.
constexpr Millis kConnectTime = 3500ms;

}  // namespace

Preparation::Preparation(Context context) : context_(std::move(context)) {
  set_up([this] { report_ready(context_.job->shipped_name.empty() || context_.job->is_errand); });
}

void Preparation::fail(Fault fault) {
  context_.outbox.send(JobFailure{context_.facts.self, {}, exit_status::kOwnFailure, std::move(fault)});
}

void Preparation::cancel() {
  is_cancelled_ = true;
  health_.reset();
  listener_.reset();
}

std::function<std::string()> Preparation::folder_finder() const {
  return [folder = folder_] { return *folder; };
}

void Preparation::set_up(Callback then) {
  const auto found = std::make_shared<std::vector<ProgramSetup>>();
  context_.files.run(
      [found, job = context_.job, facts = context_.facts, stage = context_.stage, folder = folder_] {
        *found = set_up_programs(*job, facts);
        for (size_t program = 0; job->starts_in_stage && program < found->size(); ++program)
          (*found)[program].start_in(stage->make_stage());
        if (!found->empty()) *folder = found->front().directory;
      },
      [this, found, then = std::move(then)](const std::optional<Fault>& fault) {
        if (is_cancelled_) return;
        if (fault) return fail(*fault);
        programs_ = std::move(*found);
        then();
      });
}

void Preparation::report_ready(bool is_final) {
  Ready::Group answer{.members = {descriptor_room(context_.facts.self)}};
  for (const ProgramSetup& program : programs_) {
    // The folder and the program may be on their way.
    answer.programs.push_back(is_final || program.check.problem == Problem::no_interface ? program.check
                                                                                         : ProgramCheck());
  }
  try {
    if (!port_ && (context_.may_be_first_host || context_.job->is_check)) port_.emplace();
    if (context_.job->is_check) {
      if (listen(port_->socket(), SOMAXCONN) != 0) throw_errno("cannot listen on a port");
      listener_.emplace(context_.loop, duplicate(port_->socket()));
      drop_connections();
    }
  } catch (const Error& error) {
    return fail({.detail = error.what()});
  }
  if (!programs_.empty()) answer.members[0].address = programs_.front().address;
  if (port_) answer.members[0].free_port = port_->number();
  context_.outbox.send(Ready{{std::move(answer)}});
}

void Preparation::drop_connections() {
  while (accept_from(listener_->fd())) {
  }
  listener_->when_readable([this] { drop_connections(); });
}

void Preparation::check_health(std::function<void(std::optional<Fault>)> then) {
  // A folder that is missing is the better thing to tell of.
  if (context_.job->health_check.empty() || programs_.empty() ||
      programs_.front().check.problem == Problem::no_directory)
    return then({});
  health_.emplace(context_.loop, context_.reaper, context_.job->health_check, programs_.front(),
                  context_.facts.patience, std::move(then));
}

void Preparation::check_again(Copies& copies) {
  const auto check = [this] {
    set_up([this] {
      check_health([this](const std::optional<Fault>& fault) {
        if (fault) return fail(*fault);
        report_ready(true);
      });
    });
  };
  if (context_.job->shipped_name.empty()) return check();
  copies.hold([this, check](const std::optional<Fault>& fault) {
    if (fault) return fail(*fault);
    check();
  });
}

void Preparation::examine(const Examine& request) {
  const auto error = std::make_shared<int>(0);
  context_.files.run(
      [request, error, limit = std::min(kConnectTime, context_.facts.patience / 2)] {
        if (request.port != 0) *error = try_to_connect(request.address, request.port, limit);
      },
      [this, request, error](const std::optional<Fault>& hang) {
        if (is_cancelled_) return;
        if (hang) return fail(*hang);
        check_health([this, request, error](std::optional<Fault> illness) {
          Examined::Member answer{context_.facts.self};
          if (illness) answer.faults.push_back(std::move(*illness));
          if (*error != 0)
            answer.faults.push_back({Fault::Kind::first_host_unreached, request.port,
                                     formatted("{} {}", request.address, error_text(*error))});
          context_.outbox.send(Examined{{std::move(answer)}});
        });
      });
}

}  // namespace plaunch
