#pragma once

#include <functional>

#include "orted/files/receiver.hpp"
#include "orted/files/ship_journal.hpp"

namespace plaunch {

/// One run's part in a folder of --ship, which other jobs and hosts may be writing or using too. It blocks.
class ShippedFolder final : public Receiver {
 public:
  /// Makes the folder `name` in `work`, and its state beside that. `run` is the same on all the run's hosts.
  /// Throws Error.
  ShippedFolder(const std::string& work, const std::string& name, std::string job_id, RunId run);

  void take(const wire::FolderPiece& piece) override;
  /// From here on no other job may change the files. Throws Error if one has done so since they were listed.
  void hold();

 private:
  bool wants(const wire::FileEntry& entry) override;
  void on_whole(const wire::FileEntry& file, const wire::FileChunk& last) override;

  void while_locked(const std::function<void()>& work);
  /// Empty if it is locked in a way that rules this one out.
  Descriptor lock_mark(const std::string& name, int operation) const;
  /// Throws Refusal if another job runs in the folder.
  void allow_change(const std::string& path);
  /// The same, and then the journal no longer vouches for what is there, should the change be cut off.
  void begin_change(const std::string& path);
  /// It also removes the marks of runs that have ended.
  std::optional<std::string> find_other_job() const;

  std::string state_;
  std::string job_id_;
  RunId run_;
  Descriptor lock_;
  ShipJournal journal_;
  std::optional<Descriptor> writers_mark_;  // none is held if another host with this home does the writing
  Descriptor users_mark_;
  bool may_change_ = false;  // known under this lock
};

}  // namespace plaunch
