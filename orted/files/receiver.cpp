#include "orted/files/receiver.hpp"

#include "common/files/folder_reader.hpp"
#include "common/sys/blocking.hpp"

namespace plaunch {

using wire::FileChunk;
using wire::FileEntry;

void Receiver::take(const wire::FolderPiece& piece) {
  const Blocking blocking(folder_);
  for (const FileEntry& entry : piece.entries) {
    const auto position = static_cast<uint32_t>(entries_.size());
    is_wanted_.push_back(wants(entries_.emplace_back(entry)));
    if (!is_wanted_.back()) continue;
    ++missing_;
    if (wanted_.files.empty() || wanted_.files.back().end != position) wanted_.files.push_back({position});
    wanted_.files.back().end = position + 1;
  }
  has_list_ = has_list_ || piece.ends_list;
  for (const FileChunk& chunk : piece.chunks) {
    if (!is_wanted_.at(chunk.file)) continue;
    if (chunk.end != FileChunk::End::vanished) writer_.append(entries_[chunk.file], chunk);
    if (chunk.end == FileChunk::End::not_yet) continue;
    on_whole(entries_[chunk.file], chunk);
    --missing_;
  }
  writer_.pause();
}

void CarriedFiles::take(const wire::FolderPiece& piece) {
  Receiver::take(piece);
  if (!has_all()) return;
  const Blocking blocking(folder_);
  for (const FileEntry& entry : std::exchange(links_and_folders_, {})) writer_.make(entry);
  writer_.pause();
}

bool CarriedFiles::wants(const FileEntry& entry) {
  const auto own = writer_.status_of(entry.path);
  const int64_t modified = own ? nanoseconds_of(own->st_mtim) : 0;
  const bool is_cut_short =
      own && modified == entry.modified && static_cast<uint64_t>(own->st_size) < entry.size;
  if (own && (entry.kind == FileEntry::Kind::folder || (modified >= entry.modified && !is_cut_short)))
    return false;
  if (entry.kind != FileEntry::Kind::file) links_and_folders_.push_back(entry);
  return entry.kind == FileEntry::Kind::file;
}

void CarriedFiles::on_whole(const FileEntry& file, const FileChunk& last) {
  if (last.end == FileChunk::End::whole) writer_.commit(file);
}

}  // namespace plaunch
