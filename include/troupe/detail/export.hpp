// TROUPE_API marks what the shared library exports. All its other symbols are hidden.
#pragma once

#define TROUPE_API __attribute__((visibility("default")))
