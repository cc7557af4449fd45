// Compiles Asio's implementation once for the whole library (ASIO_SEPARATE_COMPILATION).
#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/impl/src.hpp>
