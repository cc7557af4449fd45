// The instruction sets that the kernels are built for. Include this before any Highway header.
#pragma once

// SSSE3 would only cost build time. Vectors of unknown size cannot be held in a Block, so Arm uses NEON.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
