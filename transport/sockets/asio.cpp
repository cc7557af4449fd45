#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/impl/src.hpp>
