#include "transport/rdma/rdma_link.hpp"

#include <cstring>

#include "platform/os/window_memory.hpp"

namespace troupe {
namespace {

// A copy is cut into pieces of this size, which can take different streams.
constexpr std::size_t max_write_piece = 256U << 10;

// The body of a packet of kind `read`. One for no bytes only asks the peer to confirm the earlier writes.
struct ReadRequest {
  std::uint64_t source_offset = 0;
  std::uint64_t bytes = 0;
  std::uint64_t target_offset = 0;
  std::uint32_t target_region = 0;
  /// See `Packet::is_ordered`.
  std::uint32_t is_ordered = 0;
};

std::shared_ptr<Region> make_slot_region(std::size_t bytes, bool peer_writes) {
  const auto memory = std::make_shared<Mapping>(map_private(bytes));
  return std::make_shared<Region>(Region{{memory->get(), bytes}, memory, peer_writes});
}

class RdmaLink final : public Link, LinkObserver, ConnectionLink::PacketObserver {
 public:
  RdmaLink(std::shared_ptr<ConnectionLink> channel, std::unique_ptr<RdmaSlots> slots,
           std::uint32_t peer_inbox, std::shared_ptr<WindowRegions> window_regions)
      : Link(slots->geometry),
        channel_(std::move(channel)),
        pool_(channel_->connection().pool()),
        slots_(std::move(slots)),
        peer_inbox_(peer_inbox),
        window_regions_(std::move(window_regions)) {}

  ~RdmaLink() override { channel_->stop_observing(); }

  [[nodiscard]] std::string_view transport() const override { return channel_->transport(); }
  [[nodiscard]] PollMode poll_mode() const override { return PollMode::device; }
  [[nodiscard]] SocketPoller* socket_poller() override { return &channel_->connection().rdma_poller(); }
  Outbox outbox() override {
    return {slots_->outbox.region()->memory.data(), slot_bytes(), flow_control_.geometry(), WindowPath::rdma};
  }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    channel_->observe_packets(*this);
    channel_->start(*this);
  }

  void put(const FrameHeader& header) override {
    put_frame(header, {&slots_->outbox, flow_control_.next_slot_out() * slot_bytes()});
  }

  void put_from(const FrameHeader& header, LocalAddress payload) override {
    put_frame(header, locate(payload, header.bytes));
  }

  // The peer's process confirms a write. A completion at this end would only show that the data has reached
  // the peer's adapter, and a message on another path could still overtake it.
  void copy(const RemoteCopy& copy) override {
    const LocalPlace local = locate(copy.local, copy.bytes);
    const bool reads = copy.direction == RemoteCopy::Direction::read;
    const RemotePlace target = reads ? RemotePlace{local.entry->id(), local.offset} : copy.remote;
    const bool is_ordered = std::ranges::any_of(unfinished_, [&](const Range& earlier) {
      return earlier.start.region == target.region && earlier.start.offset < target.offset + copy.bytes &&
             target.offset < earlier.start.offset + earlier.bytes;
    });
    if (!reads) send_writes(local, target, copy.bytes, is_ordered);
    if (!copy.reported) return;
    unfinished_.push_back({target, copy.bytes});
    const ReadRequest request{copy.remote.offset, reads ? copy.bytes : 0, target.offset, target.region,
                              is_ordered};
    PacketPtr packet =
        pool_.make(PacketKind::read, {reinterpret_cast<const char*>(&request), sizeof request});
    packet->header.region = copy.remote.region;
    channel_->send(std::move(packet));
  }

  void release() override {
    if (held_.pop()->header.frame.urgent != 0) is_credit_awaited_ = true;
    flow_control_.release();
  }

  // Credit goes first, so that a peer which is told goodbye is not left waiting for it.
  void notify(const Notice& notice) override {
    return_credit(1);
    channel_->notify(notice);
  }

  // Credit usually travels in a frame's header. It is sent alone if the peer is waiting for it, if half of
  // the slots are owed, or before the loop sleeps.
  void flush() override {
    return_credit(is_credit_awaited_ ? 1 : std::max(flow_control_.geometry().receive_depth / 2, 1U));
    if (flow_control_.released() != credit_sent_) channel_->call_before_sleep();
    channel_->flush();
  }

  void expose(const std::shared_ptr<WindowMemory>& window) override {
    const ExposedWindow& exposed =
        windows_.try_emplace(window->id(), window->data(), slots_->table, window_regions_->region_of(window))
            .first->second;
    notify(WindowExposed{window->id(), window->bytes(), true, exposed.entry.id()});
  }

  void withdraw(std::uint64_t window) override { windows_.erase(window); }

  // The queue pairs go on, since other links share them. A direct write that is already on its way lands in
  // pages that the owner is about to cut off (WindowMemory::cut_off).
  void revoke_access() override {
    is_revoked_ = true;
    windows_.clear();
  }

  void close(Seconds linger) override {
    return_credit(1);
    channel_->close(linger);
  }

 private:
  struct ExposedWindow {
    ExposedWindow(const std::byte* its_start, std::shared_ptr<RegionTable> table,
                  std::shared_ptr<Region> region)
        : start(its_start), entry(std::move(table), std::move(region)) {}

    /// Where the owner sees the window. The region has another address.
    const std::byte* start;
    RegionEntry entry;
  };

  struct LocalPlace {
    const RegionEntry* entry;
    std::uint64_t offset;
  };

  struct Range {
    RemotePlace start;
    std::uint64_t bytes;
  };

  [[nodiscard]] std::size_t slot_bytes() const { return flow_control_.geometry().slot_bytes; }

  [[nodiscard]] LocalPlace locate(LocalAddress local, std::size_t bytes) const {
    const auto window = windows_.find(local.window);
    const bool is_exposed = window != windows_.end();
    const RegionEntry& entry = is_exposed ? window->second.entry : slots_->outbox;
    const std::byte* const start = is_exposed ? window->second.start : entry.region()->memory.data();
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(local.data) - reinterpret_cast<std::uintptr_t>(start);
    if (!entry.region()->holds(offset, bytes))
      throw Error(ErrorCode::internal, "an RDMA transfer lies outside the memory of its link");
    return {&entry, offset};
  }

  // The packet only points at its body. The owner keeps that unchanged until the peer has confirmed it, and a
  // packet that is sent again after that is discarded unread.
  PacketPtr make_packet(PacketKind kind, LocalPlace source, RemotePlace target, std::size_t bytes) {
    PacketPtr packet = pool_.make(kind);
    packet->header.region = target.region;
    packet->header.frame.bytes = static_cast<std::uint32_t>(bytes);
    packet->source = source.entry->region();
    packet->external = packet->source->memory.data() + source.offset;
    packet->offset = target.offset;
    packet->is_ordered = false;
    return packet;
  }

  void put_frame(const FrameHeader& header, LocalPlace payload) {
    PacketPtr packet = make_packet(PacketKind::slot, payload,
                                   {peer_inbox_, flow_control_.next_slot_out() * slot_bytes()}, header.bytes);
    flow_control_.send(packet->header.frame = header);
    on_credit_sent();
    channel_->send(std::move(packet));
    // The device then moves a large payload while the owner computes the next one.
    if (header.bytes > ConnectionLink::max_small_packet_bytes) channel_->flush();
  }

  void send_writes(LocalPlace source, RemotePlace target, std::size_t bytes, bool is_ordered) {
    for (std::size_t done = 0; done < bytes; done += max_write_piece) {
      PacketPtr packet =
          make_packet(PacketKind::write, {source.entry, source.offset + done},
                      {target.region, target.offset + done}, std::min(bytes - done, max_write_piece));
      packet->header.frame.signature.count = packet->offset;
      packet->is_ordered = is_ordered;
      channel_->send(std::move(packet));
    }
  }

  void return_credit(std::uint32_t min_slots) {
    if (flow_control_.released() - credit_sent_ < min_slots) return;
    PacketPtr packet = pool_.make(PacketKind::credit);
    packet->header.frame.freed = flow_control_.released();
    on_credit_sent();
    channel_->send(std::move(packet));
  }

  void on_credit_sent() {
    credit_sent_ = flow_control_.released();
    is_credit_awaited_ = false;
  }

  void on_sleep() override { return_credit(1); }

  // Receiving.

  void on_packet(PacketPtr packet) override {
    if (is_revoked_) return;
    switch (packet->header.kind) {
      case PacketKind::slot: return on_slot(std::move(packet));
      case PacketKind::write: return on_write(*packet);
      case PacketKind::read: return on_read(*packet);
      case PacketKind::copied: return on_copy_confirmed();
      case PacketKind::credit:
        if (flow_control_.update_freed(packet->header.frame.freed)) observer_->on_credit();
        return;
      default: throw Error(ErrorCode::protocol, "an RDMA link got a packet of another transport");
    }
  }

  void on_slot(PacketPtr packet) {
    const FrameHeader& header = packet->header.frame;
    flow_control_.check(header);
    const std::byte* const payload = packet->has_landed ? slots_->inbox.region()->memory.data() +
                                                              flow_control_.next_slot_in() * slot_bytes()
                                                        : packet->body();
    const Frame frame{flow_control_.receive(header), payload};
    held_.push(std::move(packet));
    observer_->on_frame(frame);
  }

  void on_write(Packet& packet) {
    const std::uint64_t offset = packet.header.frame.signature.count;
    const RegionEntry& window = window_at({packet.header.region, offset}, packet.header.bytes());
    if (!packet.has_landed)
      std::memcpy(window.region()->memory.data() + offset, packet.body(), packet.header.bytes());
  }

  void on_read(Packet& packet) {
    ReadRequest request;
    if (packet.header.bytes() != sizeof request)
      throw Error(ErrorCode::protocol, "an RDMA read is malformed");
    std::memcpy(&request, packet.body(), sizeof request);
    const RegionEntry& window = window_at({packet.header.region, request.source_offset}, request.bytes);
    send_writes({&window, request.source_offset}, {request.target_region, request.target_offset},
                request.bytes, request.is_ordered != 0);
    channel_->send(pool_.make(PacketKind::copied));
  }

  void on_copy_confirmed() {
    if (unfinished_.empty()) throw Error(ErrorCode::protocol, "a peer confirms a copy that was never made");
    unfinished_.pop_front();
    observer_->on_copied(++copies_finished_);
  }

  [[nodiscard]] const RegionEntry& window_at(RemotePlace place, std::uint64_t bytes) const {
    for (const auto& [id, window] : windows_) {
      if (window.entry.id() == place.region && window.entry.region()->holds(place.offset, bytes))
        return window.entry;
    }
    throw Error(ErrorCode::protocol, "an RDMA copy lies outside the windows that are exposed");
  }

  // These four observe the channel, which has no slots and so reports only notices and its end.
  void on_frame(Frame /*frame*/) override {}
  void on_credit() override {}
  void on_notice(Notice notice) override { observer_->on_notice(std::move(notice)); }
  void on_end(const Error& cause) override { observer_->on_end(cause); }

  /// Declared before everything that holds packets, since it keeps their pool alive.
  std::shared_ptr<ConnectionLink> channel_;
  PacketPool& pool_;
  std::unique_ptr<RdmaSlots> slots_;
  std::uint32_t peer_inbox_;
  std::shared_ptr<WindowRegions> window_regions_;
  /// By the window's id.
  std::map<std::uint64_t, ExposedWindow> windows_;
  LinkObserver* observer_ = nullptr;
  bool is_revoked_ = false;

  /// The frames that the owner has yet to release.
  PacketQueue held_;
  std::uint32_t credit_sent_ = 0;
  bool is_credit_awaited_ = false;

  /// The destinations of the reported copies that the peer has yet to confirm, oldest first.
  std::deque<Range> unfinished_;
  std::uint64_t copies_finished_ = 0;
};

}  // namespace

RdmaSlots::RdmaSlots(const std::shared_ptr<RegionTable>& regions, Geometry its_geometry)
    : table(regions),
      geometry(its_geometry),
      outbox(table, make_slot_region(std::size_t{geometry.send_depth} * geometry.slot_bytes, false)),
      inbox(table, make_slot_region(std::size_t{geometry.receive_depth} * geometry.slot_bytes, true)) {}

std::shared_ptr<Link> make_rdma_link(std::shared_ptr<ConnectionLink> channel,
                                     std::unique_ptr<RdmaSlots> slots, std::uint32_t peer_inbox,
                                     std::shared_ptr<WindowRegions> windows) {
  if (!slots->geometry.has_slots()) return channel;
  return std::make_shared<RdmaLink>(std::move(channel), std::move(slots), peer_inbox, std::move(windows));
}

}  // namespace troupe
