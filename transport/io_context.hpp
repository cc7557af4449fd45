// Keeps Asio's own headers out of those that only pass its loop along.
#pragma once

namespace asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name
}
