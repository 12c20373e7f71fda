#pragma once

#include "common/files/folder_reader.hpp"
#include "common/sys/worker.hpp"
#include "launcher/client/console.hpp"
#include "launcher/client/preload.hpp"
#include "launcher/client/raw_terminal.hpp"
#include "launcher/client/shipment.hpp"
#include "launcher/client/stdin_reader.hpp"
#include "launcher/control/protocol.hpp"

namespace plaunch {

/// What a job asks its client for: stdin, as raw keys under --terminal, the files to preload and the folder
/// to ship.
class JobInput {
 public:
  JobInput(EventLoop& loop, Console& console, Strings files, std::optional<Shipment> shipment,
           bool is_terminal, std::function<void(protocol::Request)> send);

  void provide(const WantsData& wanted);
  /// Gives the terminal back to its user, until input is next asked for.
  void release_terminal();
  /// Takes it again, if it was in use before a stop.
  void resume();
  void on_input_closed();
  /// The run is over; what is read meanwhile waits for the next.
  void finish();
  /// False if some input has been read and stdin is not a plain file.
  bool rewind() { return stdin_.rewind(); }

 private:
  void read_file_piece();
  void read_folder_piece(const std::optional<wire::Wanted>& wanted);

  Console& console_;
  std::function<void(protocol::Request)> send_;
  StdinReader stdin_;
  Strings paths_;
  std::shared_ptr<PreloadSource> files_;  // of this run
  std::optional<Shipment> shipment_;
  std::shared_ptr<FolderReader> folder_;  // of this run
  Worker file_reader_;
  bool has_named_special_files_ = false;
  bool has_named_changed_file_ = false;
  bool is_terminal_;
  bool is_read_ = false;  // by a rank of this run
  std::optional<RawTerminal> raw_;
};

}  // namespace plaunch
