#include "launcher/client/job_input.hpp"

#include "launcher/client/job_description.hpp"

namespace plaunch {

JobInput::JobInput(EventLoop& loop, Console& console, Strings files, std::optional<Shipment> shipment,
                   bool is_terminal, std::function<void(protocol::Request)> send)
    : console_(console),
      send_(std::move(send)),
      stdin_(loop),
      paths_(std::move(files)),
      shipment_(std::move(shipment)),
      file_reader_(loop),
      is_terminal_(is_terminal) {}

void JobInput::provide(const WantsData& wanted) {
  if (wanted.feed == wire::Feed::files) return read_file_piece();
  if (wanted.feed == wire::Feed::shipped) return read_folder_piece(wanted.wanted);
  is_read_ = true;
  resume();
  try {
    stdin_.read([this](StdinReader::Block block) {
      if (block.error == 0) return send_(wire::Input{std::move(block.data)});
      send_(protocol::GiveUp{exit_status::kOwnFailure, {"cannot read stdin: " + error_text(block.error)}});
    });
  } catch (const Error& error) {
    send_(protocol::GiveUp{error.status(), {error.what()}});
  }
}

void JobInput::read_file_piece() {
  if (!files_) files_ = std::make_shared<PreloadSource>(paths_);
  const auto next = std::make_shared<protocol::NextPiece>();
  const auto done = [this, files = files_, next](const std::optional<Error>& error) {
    if (files != files_) return;
    if (error) return send_(protocol::GiveUp{error->status(), {error->what()}});
    send_(std::move(*next));
  };
  try {
    file_reader_.run([files = files_, next] { next->piece = files->next(); }, done);
  } catch (const Error& error) {
    done(error);
  }
}

void JobInput::read_folder_piece(const std::optional<wire::Wanted>& wanted) {
  struct Result {
    std::optional<wire::FolderPiece> piece;
    Strings special_files;
  };
  if (!folder_)
    folder_ =
        std::make_shared<FolderReader>(shipment_.value().folder, shipment_->filter, FolderReader::Use::ship);
  const auto result = std::make_shared<Result>();
  const auto done = [this, folder = folder_, result](const std::optional<Error>& error) {
    if (folder != folder_) return;
    if (error)
      return send_(protocol::GiveUp{error->status(),
                                    {formatted("{}; --ship-exclude would leave it out", error->what())}});
    if (const Strings& left = result->special_files;
        !left.empty() && !std::exchange(has_named_special_files_, true))
      console_.say(formatted("not shipping sockets, FIFOs or devices, such as {}", left.front()));
    if (!result->piece) return;
    for (const wire::FileEntry& entry : result->piece->entries) {
      if (entry.changed > shipment_->submitted && !std::exchange(has_named_changed_file_, true))
        console_.say(formatted(
            "shipping the folder as it is now, though {} has changed since this job was given", entry.path));
    }
    send_(std::move(*result->piece));
  };
  try {
    file_reader_.run(
        [folder = folder_, wanted, result] {
          if (wanted) folder->want(*wanted);
          *result = {folder->next(), folder->take_special_files()};
        },
        done);
  } catch (const Error& error) {
    done(error);
  }
}

void JobInput::resume() {
  if (!is_terminal_ || !is_read_ || raw_) return;
  console_.set_raw(raw_.emplace().is_raw());
  send_(own_window());
}

void JobInput::release_terminal() {
  raw_.reset();
  console_.set_raw(false);
}

void JobInput::on_input_closed() {
  is_read_ = false;
  release_terminal();
}

void JobInput::finish() {
  on_input_closed();
  stdin_.forget_callback();
  files_.reset();
  folder_.reset();
}

}  // namespace plaunch
