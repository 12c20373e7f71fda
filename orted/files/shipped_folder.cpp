// Jobs, and hosts with one home, share a shipped folder by these rules:
//
// 1. Each piece is written under the folder's lock, with the journal up to date. Nobody waits for the network
//    while it has the lock, so no two wait for each other.
// 2. Of a run's hosts that share the folder, the first writes and the others want nothing.
// 3. Before its ranks start, a run checks that the journal has its own versions, and takes a lock on a mark
//    with its job's id. The kernel frees that however the daemon ends.
// 4. While another job's mark is locked, files can be added but not changed.

#include "orted/files/shipped_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/files/folder_reader.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"

namespace plaunch {
namespace {

using wire::FileEntry;

constexpr std::string_view kWriterMark = "writer-";

std::string made_folder(const std::string& work, const std::string& name) {
  const std::string top = folder_of(work);
  const Blocking blocking(top);
  // The source may be private only by the folder above it.
  mkdir(top.c_str(), 0700);
  make_folders(formatted("{}/{}", work, name));
  return formatted("{}/{}", work, name);
}

/// After a crash, a file may have its name and time but not its contents.
bool is_intact(const std::optional<struct stat>& own, const FileEntry& source) {
  return own && !(nanoseconds_of(own->st_mtim) == source.modified &&
                  static_cast<uint64_t>(own->st_size) < source.size);
}

/// As far as their entries tell.
bool may_be_the_same(const FileEntry& a, const FileEntry& b) {
  return a.kind == b.kind && a.mode == b.mode && a.size == b.size && a.target == b.target;
}

}  // namespace

ShippedFolder::ShippedFolder(const std::string& work, const std::string& name, std::string job_id, RunId run)
    : Receiver(made_folder(work, name)),
      state_(formatted("{}/shipped/{}", folder_of(work), name)),
      job_id_(std::move(job_id)),
      run_(run),
      journal_(state_ + "/journal") {
  make_folders(state_ + "/jobs");
  const std::string path = state_ + "/lock";
  const Blocking blocking(path);
  lock_ = checked(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "cannot write " + path);
}

void ShippedFolder::while_locked(const std::function<void()>& work) {
  const Blocking blocking(state_);
  if (flock(lock_.get(), LOCK_EX) != 0) throw_errno(formatted("cannot lock {}/lock", state_));
  const auto unlock = [this](Descriptor* lock) {
    writer_.pause();
    flock(lock->get(), LOCK_UN);
  };
  const std::unique_ptr<Descriptor, decltype(unlock)> held(&lock_, unlock);
  may_change_ = false;
  journal_.catch_up();
  try {
    work();
  } catch (const Refusal&) {
    journal_.flush();
    throw;
  }
  journal_.flush();
  journal_.compact();
}

Descriptor ShippedFolder::lock_mark(const std::string& name, int operation) const {
  const std::string path = formatted("{}/jobs/{}", state_, name);
  Descriptor mark = checked(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), "cannot write " + path);
  if (flock(mark.get(), operation | LOCK_NB) == 0) return mark;
  if (errno != EWOULDBLOCK) throw_errno("cannot lock " + path);
  return {};
}

std::optional<std::string> ShippedFolder::find_other_job() const {
  std::optional<std::string> other;
  for (const std::string& name : names_in(state_ + "/jobs")) {
    if (lock_mark(name, LOCK_EX)) {
      unlink(formatted("{}/jobs/{}", state_, name).c_str());
    } else if (name != job_id_ && !name.starts_with(kWriterMark)) {
      other = name;
    }
  }
  return other;
}

void ShippedFolder::allow_change(const std::string& path) {
  if (std::exchange(may_change_, true)) return;
  if (const auto other = find_other_job())
    throw Refusal({.kind = Fault::Kind::folder_in_use, .detail = formatted("{} {}", *other, path)});
}

void ShippedFolder::begin_change(const std::string& path) {
  allow_change(path);
  const ShippedFile* known = journal_.find(path);
  if (known == nullptr) return;
  journal_.add({{path, known->entry.kind, 0, UINT64_MAX}, {}, job_id_});
  journal_.flush();
}

void ShippedFolder::take(const wire::FolderPiece& piece) {
  while_locked([&] {
    if (!writers_mark_)
      writers_mark_ = lock_mark(formatted("{}{}-{}", kWriterMark, job_id_, uint64_t{run_}), LOCK_EX);
    Receiver::take(piece);
  });
}

bool ShippedFolder::wants(const FileEntry& entry) {
  if (!*writers_mark_) return false;
  const ShippedFile* known = journal_.find(entry.path);
  const auto own = writer_.status_of(entry.path);
  if (known != nullptr && known->entry == entry && is_intact(own, entry)) return false;
  const bool differs = known == nullptr || !may_be_the_same(known->entry, entry);
  const bool is_folder = entry.kind == FileEntry::Kind::folder;
  const bool changes = own && differs && !(is_folder && known == nullptr);
  if (changes) allow_change(entry.path);
  if (entry.kind == FileEntry::Kind::file) return true;
  if (changes) begin_change(entry.path);
  const bool was_no_folder = known != nullptr && known->entry.kind != FileEntry::Kind::folder;
  if (is_folder && own && !S_ISDIR(own->st_mode) && was_no_folder) writer_.remove(entry.path);
  if (!own || differs) writer_.make(entry);
  journal_.add({entry, {}, job_id_});
  return false;
}

void ShippedFolder::on_whole(const FileEntry& file, const wire::FileChunk& last) {
  const ShippedFile* known = journal_.find(file.path);
  const auto own = writer_.status_of(file.path);
  const bool is_the_same = known != nullptr && known->hash == last.hash && known->entry.mode == file.mode &&
                           is_intact(own, known->entry);
  if (is_the_same || last.end == wire::FileChunk::End::vanished) {
    writer_.discard();
  } else {
    if (own) begin_change(file.path);
    writer_.commit(file);
  }
  journal_.add({file, last.hash, job_id_});
}

void ShippedFolder::hold() {
  while_locked([this] {
    for (const FileEntry& entry : std::exchange(entries_, {})) {
      const ShippedFile* known = journal_.find(entry.path);
      if (known == nullptr) throw Error(formatted("lost the journal of {} while it was shipped", folder_));
      if (known->entry != entry)
        throw Refusal(
            {.kind = Fault::Kind::folder_changed, .detail = formatted("{} {}", known->job_id, entry.path)});
    }
    find_other_job();
    users_mark_ = lock_mark(job_id_, LOCK_SH);
  });
}

}  // namespace plaunch
