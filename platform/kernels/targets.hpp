// Selects the instruction sets for which Highway, the SIMD library, builds the kernels. Include this before
// any Highway header.
#pragma once

// SSSE3 would only add build time. SVE and RVV vectors have no size at compile time, so they cannot be stored
// in arrays as the kernels require; Arm uses NEON instead.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
