// What the generated C functions (EntryPoints.cmake) use, besides the functions that they call.
#pragma once

#include "errors/report.hpp"
#include "support/arguments.hpp"

#define MPI_EXPORT extern "C" [[gnu::visibility("default")]]
