#pragma once

#include "common/files/folder_writer.hpp"

namespace plaunch {

/// A host's end of a copy. A subclass says which files it wants, and whether each is to take its place. It
/// blocks.
class Receiver {
 public:
  /// An Error that is also a fact for the controller.
  struct Refusal : Error {
    explicit Refusal(Fault why) : Error(why.detail), fault(std::move(why)) {}
    Fault fault;
  };

  explicit Receiver(std::string folder)
      : writer_(folder, FolderWriter::Links::follow), folder_(std::move(folder)) {}
  Receiver(const Receiver&) = delete;
  virtual ~Receiver() = default;

  /// Throws Error.
  virtual void take(const wire::FolderPiece& piece);
  const wire::Wanted& wanted() const { return wanted_; }
  /// Nothing that is still to come is for this host.
  bool has_all() const { return has_list_ && missing_ == 0; }

 protected:
  /// It is never true of a folder or a link, which it must make itself.
  virtual bool wants(const wire::FileEntry& entry) = 0;
  /// Commits or discards it.
  virtual void on_whole(const wire::FileEntry& file, const wire::FileChunk& last) = 0;

  FolderWriter writer_;
  std::string folder_;
  std::vector<wire::FileEntry> entries_;

 private:
  std::vector<bool> is_wanted_;
  wire::Wanted wanted_;
  size_t missing_ = 0;
  bool has_list_ = false;
};

/// Takes the files of --carry, except where it has newer ones.
class CarriedFiles final : public Receiver {
 public:
  using Receiver::Receiver;

  void take(const wire::FolderPiece& piece) override;

 private:
  bool wants(const wire::FileEntry& entry) override;
  void on_whole(const wire::FileEntry& file, const wire::FileChunk& last) override;

  // These come last, or a copy that is cut off would leave a "latest" that leads nowhere.
  std::vector<wire::FileEntry> links_and_folders_;
};

}  // namespace plaunch
