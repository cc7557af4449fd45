#include "remote_memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <troupe/error.hpp>

#include "elements.hpp"

namespace troupe::hccl {
namespace {

struct Shadows {
  std::mutex mutex;
  std::map<std::uint64_t, const Shadow*, std::greater<>> by_address;
};

// Keeps an address just past a shadow's end from passing for the program's own memory.
constexpr std::size_t shadow_margin = std::size_t{1} << 20;

}  // namespace

Mapping::Mapping(std::size_t bytes, Kind kind) {
  const int access = kind == Kind::memory ? PROT_READ | PROT_WRITE : PROT_NONE;
  void* const start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw Failure(HCCL_E_OOM, text("cannot map ", bytes, " bytes"));
  bytes_ = {static_cast<std::byte*>(start), bytes};
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

Shadow::Shadow(Place start, std::size_t bytes)
    : start_(start), bytes_(bytes), addresses_(bytes + shadow_margin, Mapping::Kind::addresses) {
  auto& all = everlasting<Shadows>();
  const std::scoped_lock lock(all.mutex);
  all.by_address.emplace(as_number(addresses_.bytes().data()), this);
}

Shadow::~Shadow() {
  auto& all = everlasting<Shadows>();
  const std::scoped_lock lock(all.mutex);
  all.by_address.erase(as_number(addresses_.bytes().data()));
}

std::optional<Place> Shadow::locate(const void* address, std::size_t bytes, const char* name) {
  auto& all = everlasting<Shadows>();
  const std::scoped_lock lock(all.mutex);
  const auto below = all.by_address.lower_bound(as_number(address));
  if (below == all.by_address.end()) return std::nullopt;
  const Shadow& shadow = *below->second;
  Place place = shadow.start_;
  place.offset = as_number(address) - below->first;
  if (place.offset >= shadow.addresses_.bytes().size()) return std::nullopt;
  if (place.offset + bytes > shadow.bytes_) {
    refuse(name, " is ", bytes, " bytes from offset ", place.offset, " of rank ", place.rank,
           "'s memory, which has ", shadow.bytes_);
  }
  return place;
}

void apply(std::span<std::byte> to, const void* from, std::optional<Reduction> reduction) {
  if (reduction)
    return fold({to.data(), to.size() / size_of(reduction->type), reduction->type}, from, reduction->op);
  if (!to.empty()) std::memmove(to.data(), from, to.size());
}

// A write's bytes follow on `tag`. The answer, with a read's bytes, comes on the next tag.
struct RemoteMemory::Request {
  enum class Kind : std::uint16_t { stop, read, write, reduce };

  std::uint64_t region;
  std::uint64_t offset;
  std::uint64_t bytes;
  Kind kind;
  Reduction reduction;
  std::int32_t tag;

  View view() { return {this, sizeof(*this), DataType::byte}; }
};

RemoteMemory::RemoteMemory(Comm& comm) : comm_(comm), server_(start_thread([this] { serve(); })) {}

// If the message cannot be sent, the communicator has failed, which stops the server too.
RemoteMemory::~RemoteMemory() {
  std::exception_ptr failure;
  Request stop{};
  keep_first(failure, [&] { comm_.world.send(stop.view(), comm_.rank, tag::request).get(); });
  if (failure) comm_.world.abort();
  server_.join();
}

std::uint64_t RemoteMemory::expose(std::span<std::byte> region) {
  const std::scoped_lock lock(mutex_);
  return regions_.emplace(new_handle(), region).first->first;
}

void RemoteMemory::withdraw(std::uint64_t region) {
  const std::scoped_lock lock(mutex_);
  regions_.erase(region);
}

void RemoteMemory::write(Place to, std::span<const std::byte> from, std::optional<Reduction> reduction) {
  const auto kind = reduction ? Request::Kind::reduce : Request::Kind::write;
  ask(to.rank, {to.region, to.offset, from.size(), kind, reduction.value_or(Reduction()), 0}, from, {});
}

void RemoteMemory::read(std::span<std::byte> to, Place from, std::optional<Reduction> reduction) {
  std::vector<std::byte> operand(reduction ? to.size() : 0);
  ask(from.rank, {from.region, from.offset, to.size(), Request::Kind::read, {}, 0}, {},
      reduction ? View(operand) : View(to));
  if (reduction) apply(to, operand.data(), reduction);
}

void RemoteMemory::ask(int rank, Request request, ConstView payload, View answer) {
  request.tag =
      tag::transfers + static_cast<int>(requests_.fetch_add(2, std::memory_order_relaxed) % tag::range);
  std::vector<Transfer> transfers{Recv{answer, rank, request.tag + 1},
                                  Send{request.view(), rank, tag::request}};
  if (request.kind != Request::Kind::read) transfers.emplace_back(Send{payload, rank, request.tag});
  comm_.world.batch(transfers, {comm_.settings.exec_timeout}).get();
}

// It also ends when the communicator fails, or every other rank has left.
void RemoteMemory::serve() {
  std::exception_ptr ending;
  keep_first(ending, [this] {
    for (Request request{};;) {
      const int rank = comm_.world.recv(request.view(), any_source, tag::request).get().source;
      if (request.kind == Request::Kind::stop && rank == comm_.rank) return;
      comm_.attempt("a peer's read or write", [&] { answer(rank, request); });
    }
  });
}

void RemoteMemory::answer(int rank, const Request& request) {
  const CallOptions options{comm_.settings.exec_timeout};
  const std::scoped_lock lock(mutex_);
  const auto region = regions_.find(request.region);
  if (region == regions_.end()) refuse("rank ", rank, " used a window that had been deregistered");
  const std::size_t room = region->second.size();
  const bool reduces = request.kind == Request::Kind::reduce;
  if (request.offset > room || request.bytes > room - request.offset ||
      (reduces && size_of(request.reduction.type) == 0))
    throw Error(ErrorCode::protocol, text("rank ", rank, " sent a malformed request"));
  const std::span<std::byte> bytes = region->second.subspan(request.offset, request.bytes);

  const bool reads = request.kind == Request::Kind::read;
  std::vector<std::byte> operand(reduces ? bytes.size() : 0);
  if (!reads) comm_.world.recv(reduces ? View(operand) : View(bytes), rank, request.tag, options).get();
  if (reduces) apply(bytes, operand.data(), request.reduction);
  comm_.world.send(reads ? View(bytes) : View(), rank, request.tag + 1, options).get();
}

}  // namespace troupe::hccl
