#include "remote_memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <troupe/error.hpp>

#include "element_type.hpp"

namespace troupe::hccl {
namespace {

struct ProxyRanges {
  std::mutex mutex;
  std::map<std::uint64_t, const ProxyRange*, std::greater<>> by_address;
};

// Extra addresses after each proxy range, so that a pointer just past its end is reported as an error, and
// not taken for the program's own memory.
constexpr std::size_t proxy_margin = std::size_t{1} << 20;

}  // namespace

Mapping::Mapping(std::size_t bytes, Kind kind) {
  const int access = kind == Kind::memory ? PROT_READ | PROT_WRITE : PROT_NONE;
  void* const start = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw HcclError(HCCL_E_OOM, concat("cannot map ", bytes, " bytes"));
  bytes_ = {static_cast<std::byte*>(start), bytes};
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

ProxyRange::ProxyRange(RemoteAddress start, std::size_t bytes)
    : start_(start), bytes_(bytes), addresses_(bytes + proxy_margin, Mapping::Kind::addresses) {
  auto& all = leaked_singleton<ProxyRanges>();
  const std::scoped_lock lock(all.mutex);
  all.by_address.emplace(as_number(addresses_.bytes().data()), this);
}

ProxyRange::~ProxyRange() {
  auto& all = leaked_singleton<ProxyRanges>();
  const std::scoped_lock lock(all.mutex);
  all.by_address.erase(as_number(addresses_.bytes().data()));
}

std::optional<RemoteAddress> ProxyRange::locate(const void* address, std::size_t bytes, const char* name) {
  auto& all = leaked_singleton<ProxyRanges>();
  const std::scoped_lock lock(all.mutex);
  const auto below = all.by_address.lower_bound(as_number(address));
  if (below == all.by_address.end()) return std::nullopt;
  const ProxyRange& proxy = *below->second;
  RemoteAddress place = proxy.start_;
  place.offset = as_number(address) - below->first;
  if (place.offset >= proxy.addresses_.bytes().size()) return std::nullopt;
  if (place.offset + bytes > proxy.bytes_) {
    throw_invalid(name, " is ", bytes, " bytes from offset ", place.offset, " of rank ", place.rank,
                  "'s memory, which has ", proxy.bytes_);
  }
  return place;
}

void apply(std::span<std::byte> to, const void* from, std::optional<Reduction> reduction) {
  if (reduction)
    return reduce_into({to.data(), to.size() / size_of(reduction->type), reduction->type}, from,
                       reduction->op);
  if (!to.empty()) std::memmove(to.data(), from, to.size());
}

// The message that asks a rank to access its memory. A write's data follows with the tag `tag`. The reply,
// which carries a read's data, has the tag `tag + 1`.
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

// Stops the server with a message to this rank itself. If that cannot be sent, the communicator has failed,
// which stops the server too.
RemoteMemory::~RemoteMemory() {
  std::exception_ptr failure;
  Request stop{};
  keep_first_error(failure, [&] { comm_.world.send(stop.view(), comm_.rank, tag::request).get(); });
  if (failure) comm_.world.abort();
  server_.join();
}

std::uint64_t RemoteMemory::register_region(std::span<std::byte> region) {
  const std::scoped_lock lock(mutex_);
  return regions_.emplace(new_handle(), region).first->first;
}

void RemoteMemory::deregister_region(std::uint64_t region) {
  const std::scoped_lock lock(mutex_);
  regions_.erase(region);
}

void RemoteMemory::write(RemoteAddress to, std::span<const std::byte> from,
                         std::optional<Reduction> reduction) {
  const auto kind = reduction ? Request::Kind::reduce : Request::Kind::write;
  send_request(to.rank, {to.region, to.offset, from.size(), kind, reduction.value_or(Reduction()), 0}, from,
               {});
}

void RemoteMemory::read(std::span<std::byte> to, RemoteAddress from, std::optional<Reduction> reduction) {
  std::vector<std::byte> operand(reduction ? to.size() : 0);
  send_request(from.rank, {from.region, from.offset, to.size(), Request::Kind::read, {}, 0}, {},
               reduction ? View(operand) : View(to));
  if (reduction) apply(to, operand.data(), reduction);
}

void RemoteMemory::send_request(int rank, Request request, ConstView payload, View answer) {
  request.tag =
      tag::transfers + static_cast<int>(requests_.fetch_add(2, std::memory_order_relaxed) % tag::range);
  std::vector<Transfer> transfers{Recv{answer, rank, request.tag + 1},
                                  Send{request.view(), rank, tag::request}};
  if (request.kind != Request::Kind::read) transfers.emplace_back(Send{payload, rank, request.tag});
  comm_.world.batch(transfers, {comm_.settings.exec_timeout}).get();
}

// Serves requests until it is told to stop, the communicator fails, or every other rank has left.
void RemoteMemory::serve() {
  std::exception_ptr ending;
  keep_first_error(ending, [this] {
    for (Request request{};;) {
      const int rank = comm_.world.recv(request.view(), any_source, tag::request).get().source;
      if (request.kind == Request::Kind::stop && rank == comm_.rank) return;
      comm_.run_or_fail("a peer's read or write", [&] { answer(rank, request); });
    }
  });
}

void RemoteMemory::answer(int rank, const Request& request) {
  const CallOptions options{comm_.settings.exec_timeout};
  const std::scoped_lock lock(mutex_);
  const auto region = regions_.find(request.region);
  if (region == regions_.end()) throw_invalid("rank ", rank, " used a window that had been deregistered");
  const std::size_t room = region->second.size();
  const bool reduces = request.kind == Request::Kind::reduce;
  if (request.offset > room || request.bytes > room - request.offset ||
      (reduces && size_of(request.reduction.type) == 0))
    throw Error(ErrorCode::protocol, concat("rank ", rank, " sent a malformed request"));
  const std::span<std::byte> bytes = region->second.subspan(request.offset, request.bytes);

  const bool reads = request.kind == Request::Kind::read;
  std::vector<std::byte> operand(reduces ? bytes.size() : 0);
  if (!reads) comm_.world.recv(reduces ? View(operand) : View(bytes), rank, request.tag, options).get();
  if (reduces) apply(bytes, operand.data(), request.reduction);
  comm_.world.send(reads ? View(bytes) : View(), rank, request.tag + 1, options).get();
}

}  // namespace troupe::hccl
