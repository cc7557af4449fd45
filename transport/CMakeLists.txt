pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)

troupe_layer(transport
  join.cpp ledger.cpp link.cpp loopback_link.cpp peers.cpp socket_network.cpp stream_link.cpp
  rendezvous/job_secret.cpp rendezvous/join.cpp rendezvous/root.cpp rendezvous/root_finder.cpp rendezvous/roster.cpp
  shm/local_peers.cpp shm/shm_link.cpp
  sockets/acceptor.cpp sockets/asio.cpp sockets/connect.cpp sockets/handshake.cpp sockets/interfaces.cpp
  sockets/keys.cpp sockets/parcel.cpp sockets/presence.cpp sockets/same_user.cpp sockets/setup_messages.cpp
  sockets/socket.cpp
  tcp/mender.cpp tcp/socket_link.cpp)
target_include_directories(troupe_transport SYSTEM PUBLIC ${ASIO_INCLUDE_DIR})
# Asio's own code is compiled once, in sockets/asio.cpp.
target_compile_definitions(troupe_transport PUBLIC ASIO_SEPARATE_COMPILATION ASIO_NO_DEPRECATED)
# Asio 1.22 misses that Clang has coroutines, and clang-tidy reads these flags whichever compiler builds.
target_compile_definitions(troupe_transport PUBLIC ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
target_link_libraries(troupe_transport PUBLIC troupe_messages troupe_platform Threads::Threads
                                       PRIVATE PkgConfig::sodium)

add_subdirectory(clients)
add_subdirectory(mmio)
add_subdirectory(verbs)
add_subdirectory(sim)
