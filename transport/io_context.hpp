// Declares Asio's event loop, so that headers which only pass a reference to it need not include Asio.
#pragma once

namespace asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name
}
