// Includes the whole public API.
#pragma once

#include <troupe/choice.hpp>
#include <troupe/communicator.hpp>
#include <troupe/error.hpp>
#include <troupe/future.hpp>
#include <troupe/gateway.hpp>
#include <troupe/message.hpp>
#include <troupe/options.hpp>
#include <troupe/root_info.hpp>
#include <troupe/tiles.hpp>
#include <troupe/types.hpp>
#include <troupe/version.hpp>
#include <troupe/view.hpp>
#include <troupe/window.hpp>
