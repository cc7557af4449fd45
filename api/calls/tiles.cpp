// Tiled collectives. Each tile is a small collective of its own. All tiles are given to the rank actor at
// once, which fixes their order among the other calls. The actor holds each until it is committed.
#include <fmt/core.h>

#include "api/calls/call_builder.hpp"

namespace troupe {
namespace detail {
namespace {

// Returns the view of `buffer` for the tile that starts `bytes` into it.
CallBuffer tile_of(CallBuffer buffer, std::size_t bytes, const std::size_t* offsets) {
  if (buffer.bytes == 0) return buffer;
  buffer.data += bytes;
  buffer.bytes -= bytes;
  if (!buffer.single) buffer.offsets = offsets;
  return buffer;
}

}  // namespace

std::vector<TaskPtr> CallBuilder::launch_in_tiles(std::size_t tile_items) {
  const Operation& whole = *operation_;
  if (tile_items == 0) throw_invalid("tile is 0, but must be 1 element or more");
  if (whole.input.layout != nullptr || whole.output.layout != nullptr)
    throw_invalid("a call in tiles needs contiguous buffers");
  if (whole.is_on_gpu)
    throw_invalid("a call in tiles needs host memory. On a stream, make an ordinary call for each tile");
  const std::size_t units_per_item = whole.reduces_items ? 1 : whole.width;
  const std::size_t tile =
      std::min(tile_items, std::max<std::size_t>(whole.count / units_per_item, 1)) * units_per_item;
  const std::size_t tiles = whole.count == 0 ? 1 : (whole.count - 1) / tile + 1;
  if (tiles > Tiles::most_tiles) {
    throw_invalid("tiles of {} cut {} elements into {}, but the limit is {}", tile_items,
                  whole.count / units_per_item, tiles, Tiles::most_tiles);
  }
  std::vector<TaskPtr> tasks;
  // An unread error aborts the communicator here. Every tile then fails with a message that includes that
  // error.
  member_.fail_if_unread_error(whole.signature.kind);

  // A tile takes a slice of each rank's part, so its slices are as far apart as the whole call's parts.
  std::vector<std::size_t>* const offsets = &storage().parts;
  if (!has_one_vector(pattern_of(whole.signature.kind))) {
    for (std::size_t part = 0; part < ranks(); ++part) offsets->push_back(part * whole.count);
  }
  for (std::size_t first = 0; tasks.size() < tiles; first += tile) {
    const std::shared_ptr<Operation> piece = Operation::make(whole.member());
    const std::size_t skipped = first * whole.unit_bytes();
    piece->copy_arguments(whole);
    piece->signature.tiling = tasks.size() + 1 == tiles ? Tiling::last_tile : Tiling::tile;
    piece->count = std::min(tile, whole.count - first);
    piece->signature.count = piece->count / units_per_item * whole.width;
    piece->input = tile_of(whole.input, skipped, offsets->empty() ? nullptr : offsets->data());
    piece->output = tile_of(whole.output, skipped, offsets->empty() ? nullptr : offsets->data());
    tasks.push_back(member_.start(piece));
  }
  return tasks;
}

}  // namespace detail

Tiles::~Tiles() {
  for (const detail::TaskPtr& task : tasks_) {
    if (!task || task->fork_guard.inherited()) continue;
    if (!task->wait(Seconds::zero()))
      task->member()->abort("dropped a collective before it had committed every tile");
    detail::drop(*task);
  }
}

Future<void> Tiles::commit(std::size_t tile) {
  if (tile >= size() || !tasks_[tile]) {
    throw Error(ErrorCode::invalid_argument,
                tile >= size() ? fmt::format("commit: tile is {}, but there are {} tiles", tile, size())
                               : fmt::format("commit: tile {} is committed already", tile));
  }
  tasks_[tile]->fork_guard.throw_if_inherited();
  const auto& operation = static_cast<const detail::Operation&>(*tasks_[tile]);
  operation.member()->tell(CommitTile{&operation});
  // The caller will compute the next tile instead of waiting, so the progress thread must run this one.
  operation.member()->driver().wake_progress_thread();
  return detail::Access::wrap<Future<void>>(std::move(tasks_[tile]));
}

}  // namespace troupe
