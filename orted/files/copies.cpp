#include "orted/files/copies.hpp"

#include <algorithm>

#include "common/files/folder_reader.hpp"
#include "orted/files/shipped_folder.hpp"

namespace plaunch {

using namespace wire;

struct Copies::State {
  ShippedFolder& shipped() {
    if (!shipped_folder)
      shipped_folder.emplace(context.work_folder(), context.job->shipped_name, context.job->job_id,
                             context.run);
    return *shipped_folder;
  }

  Receiver& receiver_of(Feed feed) {
    if (feed == Feed::shipped) return shipped();
    if (!carried) carried.emplace(context.ranks_folder());
    return *carried;
  }

  Context context;
  std::optional<ShippedFolder> shipped_folder;
  std::optional<CarriedFiles> carried;
  std::optional<FolderReader> reader;
  bool has_failed = false;
};

Copies::Copies(FileWork& files, Outbox& outbox, Context context)
    : files_(files), outbox_(outbox), self_(context.self), state_(std::make_shared<State>()) {
  state_->context = std::move(context);
}

void Copies::run(std::function<void(State&)> work, FileWork::Done done) {
  if (!state_) return;
  was_used_ = true;
  const auto refusal = std::make_shared<std::optional<Fault>>();
  files_.run(
      [state = state_, work = std::move(work), refusal] {
        try {
          work(*state);
        } catch (const Receiver::Refusal& refused) {
          *refusal = refused.fault;
        }
      },
      [this, refusal, done = std::move(done)](const std::optional<Fault>& fault) {
        if (state_) done(fault ? fault : *refusal);
      });
}

void Copies::begin(const BeginCopy& copy) {
  pieces_ = 0;
  open_feed_ = copy.feed;
  // Files may be carried from one host after another.
  if (std::ranges::count(copy.hosts, self_) > 0)
    return run([](State& state) { state.carried.reset(); }, [](const std::optional<Fault>&) {});
  open_feed_.reset();
  outbox_.send(Consumed{copy.feed});
}

void Copies::take(CopyPiece piece) {
  struct Result {
    Wanted wanted;
    bool has_all = false;
  };
  const Feed feed = piece.feed;
  if (open_feed_ != feed) return;
  const auto result = std::make_shared<Result>();
  run(
      [piece = std::move(piece), result](State& state) {
        // Until this piece is written, it counts as a failure.
        if (std::exchange(state.has_failed, true)) return;
        Receiver& receiver = state.receiver_of(piece.feed);
        receiver.take(piece.piece);
        state.has_failed = false;
        *result = {piece.piece.ends_list ? receiver.wanted() : Wanted(), receiver.has_all()};
      },
      [this, feed, result, total = ++pieces_](const std::optional<Fault>& fault) {
        if (open_feed_ != feed) return;
        if (fault) outbox_.send(JobFailure{self_, {}, exit_status::kOwnFailure, *fault});
        if (!fault && !result->wanted.files.empty()) outbox_.send(std::move(result->wanted));
        if (fault || result->has_all) open_feed_.reset();
        outbox_.send(Consumed{feed, open_feed_ ? std::optional(total) : std::nullopt});
      });
}

void Copies::send(Pull pull) {
  const auto answer = std::make_shared<std::optional<Pulled>>();
  run(
      [pull = std::move(pull), answer](State& state) {
        if (!state.reader)
          state.reader.emplace(state.context.ranks_folder(), FileFilter::matching(pull.patterns),
                               FolderReader::Use::pull);
        if (pull.wanted) state.reader->want(*pull.wanted);
        std::optional<FolderPiece> piece = state.reader->next();
        if (!piece) return;
        const std::string& failure = state.reader->first_failure();
        const auto fault =
            piece->is_last && !failure.empty() ? std::optional(Fault{.detail = failure}) : std::nullopt;
        *answer = {pull.host, std::move(*piece), fault};
      },
      [this, answer](const std::optional<Fault>& fault) {
        if (fault) return outbox_.send(Pulled{self_, {}, fault});
        if (*answer) outbox_.send(std::move(**answer));
      });
}

void Copies::hold(FileWork::Done done) {
  run([](State& state) { state.shipped().hold(); }, std::move(done));
}

bool Copies::close() {
  if (was_used_) files_.run([state = std::move(state_)] {}, [](const std::optional<Fault>&) {});
  state_.reset();
  return was_used_;
}

}  // namespace plaunch
