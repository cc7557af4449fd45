#include "transport/connection/supervisor.hpp"

#include <fmt/core.h>

#include <asio/post.hpp>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <atomic>

#include "platform/os/log.hpp"
#include "transport/connection/connection_link.hpp"
#include "transport/sockets/connect.hpp"
#include "transport/sockets/setup_messages.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;
using SlotEvent = fsm::StreamSlot::Event;
using SlotAction = fsm::StreamSlot::Action;

// A loss is worth a warning only after this long. By then a reset socket has been replaced, and all the
// streams of a peer that is exiting have ended.
constexpr Seconds quiet_time = 1s;

std::atomic<std::uint64_t> connections_in_process = 0;

Error connection_lost(const asio::error_code& error) {
  if (error == asio::error::eof) return {ErrorCode::peer_lost, "its connection closed"};
  if (error == std::errc::bad_message) return {ErrorCode::peer_lost, "its data was changed on the way"};
  const bool unanswered = error == asio::error::timed_out || error == asio::error::host_unreachable ||
                          error == asio::error::network_unreachable;
  return {unanswered ? ErrorCode::peer_silent : ErrorCode::peer_lost, error.message()};
}

// Asio's own option for this would not do, because Asio clears it when it destroys a socket.
void reset_on_close(Socket& socket, bool resets) {
  const linger option{resets ? 1 : 0, 0};
  setsockopt(socket.native_handle(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

}  // namespace

ConnectionSupervisor::ConnectionSupervisor(asio::io_context& io, std::shared_ptr<PacketPool> pool,
                                           Options options)
    : io_(io),
      options_(std::move(options)),
      connection_(std::make_shared<Connection>(io, std::move(pool), options_.network_memory,
                                               static_cast<Observer&>(*this))),
      monitor_(options_.paths),
      number_(++connections_in_process),
      opened_(io, deadline_after(never)),
      timeout_timer_(io),
      tick_timer_(io) {}

bool ConnectionSupervisor::holds(fsm::Connection::Guard guard) const {
  return guard == fsm::Connection::Guard::has_streams ? connection_->has_sockets() : options_.resumable;
}

bool ConnectionSupervisor::holds(fsm::StreamSlot::Guard guard) const {
  return guard == fsm::StreamSlot::Guard::lower_rank ? options_.rank < options_.peer : options_.resumable;
}

std::string ConnectionSupervisor::name() const {
  return fmt::format("the connection from rank {} to rank {}", options_.rank, options_.peer);
}

std::vector<PathStatus> ConnectionSupervisor::status() const {
  const auto& rdma = connection_->rdma_handler();
  std::vector<PathStatus> paths = rdma ? rdma->status() : std::vector<PathStatus>();
  for (PathStatus& path : monitor_.status(options_.peer)) {
    if (path.state == "up" && connection_->uses_rdma()) path.state = "standby";
    paths.push_back(std::move(path));
  }
  return paths;
}

// The connection's life cycle.

Async<std::shared_ptr<ConnectionLink>> ConnectionSupervisor::open_channel() {
  if (machine_.state() == State::connecting) {
    want_every_path();
    asio::error_code woken;
    co_await opened_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
  }
  if (has_ended()) std::rethrow_exception(failure_);
  co_return connection_->open_channel();
}

void ConnectionSupervisor::fire(Event event, const Error& cause) {
  const auto self = shared_from_this();
  const Action action = machine_.fire(event, *this);
  if (action == Action::open) opened_.cancel();
  if (action == Action::open || action == Action::redial || action == Action::start_outage) want_every_path();
  if (action == Action::start_outage) {
    outage_time_ = {};
    check_outage({ErrorCode::peer_silent,
                  fmt::format("{}, and it could not be reached again in {} s, the TROUPE_PEER_TIMEOUT",
                              cause.what(), options_.peer_timeout.count())});
  }
  if (action != Action::end) return;
  if (!failure_) failure_ = std::make_exception_ptr(ChannelEnded(cause));
  opened_.cancel();
  monitor_ = PathMonitor({});
  connection_->end(cause);
}

// A Stopwatch must be read regularly, so this polls instead of setting one timer for the whole timeout.
void ConnectionSupervisor::check_outage(const Error& error) {
  // The peer is within reach for as long as RDMA works.
  if (connection_->uses_rdma()) outage_time_ = {};
  if (outage_time_.elapsed() >= options_.peer_timeout) return fire(Event::timeout, error);
  if (outage_time_.elapsed() >= quiet_time && !std::exchange(has_reported_outage_, true)) {
    log(LogLevel::warn, fmt::format("rank {} has no working link to rank {}: {}. Calls wait for one to "
                                    "return, for up to TROUPE_PEER_TIMEOUT",
                                    options_.rank, options_.peer, loss_));
  }
  timeout_timer_.expires_at(deadline_after(Stopwatch::interval));
  timeout_timer_.async_wait([this, weak = weak_from_this(), error](asio::error_code cancelled) {
    if (const auto self = weak.lock(); self && !cancelled && machine_.state() == State::reconnecting)
      check_outage(error);
  });
}

// This comes from inside a link, which must not see its connection end there.
void ConnectionSupervisor::on_unused() {
  if (!options_.ends_when_unused) return;
  asio::post(io_, [this, weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && !connection_->has_links())
      abort({ErrorCode::peer_lost, "its connection closed"});
  });
}

// Streams that come and go.

bool ConnectionSupervisor::matches(const StreamRequest& request) const {
  return (peer_number_ == 0 || request.connection == peer_number_) &&
         (request.peer_connection == 0 || request.peer_connection == number_);
}

bool ConnectionSupervisor::is_superseded_by(const StreamRequest& request) const {
  return peer_number_ != 0 && request.connection > peer_number_;
}

void ConnectionSupervisor::on_request(Stream stream, const StreamRequest& request) {
  try {
    answer(std::move(stream), request);
  } catch (...) {
    // Nothing else would ever end a connection that was made only for this request.
    const auto is_dialled = [](const auto& slot) { return slot.second.loops > 0; };
    if (machine_.state() == State::connecting && std::ranges::none_of(slots_, is_dialled))
      abort(as_error(std::current_exception()));
    throw;
  }
}

void ConnectionSupervisor::answer(Stream stream, const StreamRequest& request) {
  if (request.path < 0 || request.path >= monitor_.path_count() || request.index < 0 ||
      request.index >= PathMonitor::max_streams_per_path)
    throw Error(ErrorCode::protocol, "a peer asked for a stream on a path that does not exist");
  const StreamId id{request.path, request.index};
  if (slots_[id].machine.fire(SlotEvent::request, *this) == SlotAction::decline)
    return write_message_now(stream, StreamReply{ChannelVerdict::crossed});
  // The first path names an interface only if the setting has chosen it.
  if (!answer_by_path(stream.socket(), monitor_.path(id.path)) && id.path == 0) {
    warn_unless_repeated(
        fmt::format("rank {} is confined to the interface {}, but traffic from rank {} arrives on "
                    "another, and is answered there. Allow interfaces that reach each other, and if several "
                    "share a subnet, set net.ipv4.conf.all.arp_ignore=1",
                    options_.rank, monitor_.path(id.path).interface, options_.peer));
  }
  write_message_now(stream, StreamReply{ChannelVerdict::accepted, number_});
  peer_number_ = request.connection;
  attach(id, std::move(stream));
}

void ConnectionSupervisor::attach(StreamId id, Stream stream) {
  SocketStream& added = connection_->add_stream(std::move(stream));
  if (slots_[id].machine.fire(SlotEvent::connected, *this) == SlotAction::replace)
    connection_->remove_stream(monitor_.stream(id));
  monitor_.attach(id, added);
  const bool ends_outage = std::exchange(has_reported_outage_, false);
  if (std::erase(reported_down_, id.path) > 0 || ends_outage)
    log(LogLevel::warn, fmt::format("the link from rank {} to rank {} ({}) is in use again", options_.rank,
                                    options_.peer, monitor_.describe(id.path)));
  fire(Event::stream_added, {ErrorCode::internal, ""});
  connection_->on_progress();
}

void ConnectionSupervisor::on_stream_lost(const PacketStream& stream, asio::error_code error) {
  const StreamId id = monitor_.id_of(stream);
  if (error == std::errc::bad_message)
    warn_unless_repeated(fmt::format("data from rank {} was changed on its way ({}), and has been discarded",
                                     options_.peer, monitor_.describe(id.path)));
  detach(id, error == asio::error::eof ? Event::stream_closed : Event::stream_broken, connection_lost(error));
}

void ConnectionSupervisor::detach(StreamId id, Event event, const Error& cause) {
  slots_[id].machine.fire(SlotEvent::lost, *this);
  monitor_.detach(id);
  loss_ = cause.what();
  fire(event, cause);
}

void ConnectionSupervisor::warn_if_down(int path, std::string_view why) {
  if ((machine_.state() != State::open && !connection_->uses_rdma()) || !monitor_.has_been_up(path) ||
      monitor_.is_up(path) || std::ranges::count(reported_down_, path) > 0)
    return;
  reported_down_.push_back(path);
  log(LogLevel::warn, fmt::format("the link from rank {} to rank {} ({}) is down: {}. Its traffic goes over "
                                  "any others that work until it returns",
                                  options_.rank, options_.peer, monitor_.describe(path), why));
}

// Dialling.

void ConnectionSupervisor::want_every_path() {
  for (int path = 0; path < monitor_.path_count(); ++path) want({path, 0});
}

void ConnectionSupervisor::want(StreamId id) {
  Slot& slot = slots_[id];
  if (slot.machine.fire(SlotEvent::wanted, *this) != SlotAction::dial) return;
  launch(io_, dial_loop(id, ++slot.loops), [self = shared_from_this()](const std::exception_ptr& thrown) {
    if (thrown) self->abort(as_error(thrown));
  });
}

bool ConnectionSupervisor::is_dialling(StreamId id, std::uint64_t loop) const {
  const Slot& slot = slots_.at(id);
  return !has_ended() && slot.machine.state() == fsm::StreamSlot::State::dialling && slot.loops == loop;
}

Async<> ConnectionSupervisor::dial_loop(StreamId id, std::uint64_t loop) {
  constexpr int min_tries = 3;
  Stopwatch stopwatch;
  Seconds delay = 100us;
  for (int tries = 1; is_dialling(id, loop); ++tries) {
    try {
      co_await dial_once(id, loop);
      // The peer has declined because its own dial is on the way.
      delay = std::max<Seconds>(delay, 50ms);
    } catch (...) {
      if (is_dialling(id, loop))
        on_dial_error(id, std::current_exception(),
                      stopwatch.elapsed() < options_.retry_time || tries < min_tries);
    }
    if (is_dialling(id, loop) && stopwatch.elapsed() >= quiet_time)
      warn_if_down(id.path, "new sockets on it fail");
    if (is_dialling(id, loop) && id.index > 0) slots_.at(id).machine.fire(SlotEvent::gave_up, *this);
    if (!is_dialling(id, loop)) break;
    co_await pause(io_, delay);
    // Two interfaces can be on subnets of the same number without being connected, and will then never work.
    const bool is_spare = machine_.state() == State::open;
    delay = std::min<Seconds>(2 * delay, !is_spare                       ? Stopwatch::interval
                                         : monitor_.has_been_up(id.path) ? 500ms
                                                                         : 30s);
  }
}

Async<> ConnectionSupervisor::dial_once(StreamId id, std::uint64_t loop) {
  // The kernel backs off further and further, so a fresh attempt finds a link that has returned sooner.
  constexpr Seconds redial_timeout = 2s;
  const bool is_first = machine_.state() == State::connecting;
  // A link that dies during the handshake would otherwise keep this slot dialling for ever.
  const Seconds reply_timeout = options_.resumable ? options_.peer_timeout : options_.reply_timeout;
  const bool is_only_chance = is_first && monitor_.path_count() == 1;
  const Path path = monitor_.path(id.path);
  Stream stream = co_await options_.dial(path, is_only_chance ? never : redial_timeout, reply_timeout);
  if (!is_dialling(id, loop)) co_return;

  // The peer may start to use the socket at once. If this end then drops it, the peer must see a reset, since
  // an orderly close would mean that this process has ended.
  reset_on_close(stream.socket(), true);
  std::optional<SocketTimeout> timeout(std::in_place, stream.socket(), reply_timeout);
  write_message_now(stream, StreamRequest{options_.rank, number_, peer_number_, id.path, id.index});
  const auto reply = expect<StreamReply>(co_await read_message(stream));
  timeout.reset();
  if (has_ended() || reply.verdict == ChannelVerdict::crossed) co_return;
  if (reply.verdict == ChannelVerdict::gone || (peer_number_ != 0 && reply.connection != peer_number_))
    co_return abort(
        {ErrorCode::peer_silent, fmt::format("{}, and it has given the connection up",
                                             loss_.empty() ? "its connection was reset" : loss_)});
  reset_on_close(stream.socket(), false);
  peer_number_ = reply.connection;
  attach(id, std::move(stream));
}

void ConnectionSupervisor::on_dial_error(StreamId id, const std::exception_ptr& thrown, bool may_retry) {
  const bool is_first = machine_.state() == State::connecting;
  try {
    std::rethrow_exception(thrown);
  } catch (const std::system_error& error) {
    // A listener hangs up on slow handshakes, and the network may reset any socket.
    log(LogLevel::info,
        fmt::format("rank {} dials rank {} again: {}", options_.rank, options_.peer, error.what()));
    if (!is_first || may_retry || id.path != 0) return;
    const Error cause(ErrorCode::peer_lost, "it hung up: " + error.code().message());
    failure_ = std::make_exception_ptr(cause);
    fire(Event::dial_failed, cause);
  } catch (const Error& error) {
    if (is_first) {
      // The first path has the address that the job is known to work with, so only its failure is conclusive.
      if (id.path != 0 || (error.code() == ErrorCode::peer_silent && monitor_.path_count() > 1 && may_retry))
        return;
      failure_ = thrown;
      return fire(Event::dial_failed, error);
    }
    if (error.code() == ErrorCode::peer_silent) return warn_if_down(id.path, error.what());
    if (!monitor_.has_been_up(id.path)) return;
    // A failed handshake counts as a refusal, because it means that another process has a dead rank's port.
    fire(
        Event::dial_failed,
        error.code() == ErrorCode::system
            ? error
            : Error(ErrorCode::peer_lost,
                    fmt::format("{}, and a new connection was refused; a firewall can also do that", loss_)));
  }
}

// The tick, which runs only while a TCP connection has traffic or a window to shrink.

void ConnectionSupervisor::schedule_tick() {
  if (!connection_->is_tcp() || std::exchange(is_tick_scheduled_, true)) return;
  tick_timer_.expires_at(deadline_after(PathMonitor::tick_interval));
  tick_timer_.async_wait([this, weak = weak_from_this()](asio::error_code /*cancelled*/) {
    const auto self = weak.lock();
    if (!self || has_ended()) return;
    is_tick_scheduled_ = false;
    try {
      tick();
    } catch (...) {
      abort(as_error(std::current_exception()));
    }
  });
}

void ConnectionSupervisor::tick() {
  const bool is_active = connection_->take_activity();
  PathMonitor::Findings findings = monitor_.tick(Clock::now());
  if (options_.resumable) std::ranges::copy(findings.unanswered, std::back_inserter(findings.silent));
  for (const StreamId id : findings.silent) {
    connection_->remove_stream(monitor_.stream(id));
    detach(id, Event::stream_broken, {ErrorCode::peer_silent, "a link to it went silent"});
  }
  for (const StreamId id : findings.silent) warn_if_down(id.path, "nothing arrives on it");
  if (options_.resumable) std::ranges::for_each(findings.wanted, [this](StreamId id) { want(id); });
  if (const auto rdma = connection_->rdma_handler()) rdma->on_tick();
  if (is_active) connection_->ping();
  if (connection_->age_window() || is_active) schedule_tick();
  connection_->on_progress();
}

}  // namespace troupe
