// Keeps the reduction kernels independent of the calling thread's floating-point mode, so that all ranks get
// the same bits even if a program has enabled flush-to-zero or another rounding mode.
#pragma once

#include <cstdint>

namespace troupe::kernels {

/// A scope guard. While it exists, the thread rounds to nearest even, keeps denormals and traps no
/// exceptions. Writing the control register stalls the pipeline, so the guard writes it only if the thread is
/// in another mode.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) {
    if (differs()) [[unlikely]] {
      write((saved_ & ~mode_bits) | default_mode);
    }
  }
  ~DefaultFloatMode() {
    if (differs()) [[unlikely]] {
      write(saved_);
    }
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  // `write` declares a memory clobber, so that the compiler cannot move loads and stores, or the arithmetic
  // between them, across the change of mode.
#if defined(__x86_64__)
  using Register = std::uint32_t;
  static constexpr Register mode_bits = 0xffc0;  // MXCSR: FTZ, rounding, exception masks, DAZ
  static constexpr Register default_mode = 0x1f80;

  static Register read() {
    Register value;
    asm volatile("stmxcsr %0" : "=m"(value));
    return value;
  }
  static void write(Register value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#elif defined(__aarch64__)
  using Register = std::uint64_t;
  static constexpr Register mode_bits = 0x07c89f07;  // FPCR: AHP, DN, FZ, rounding, FZ16, traps, NEP, AH, FIZ
  static constexpr Register default_mode = 0;

  static Register read() {
    Register value;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "Troupe knows the floating-point control register of x86-64 and AArch64 only"
#endif

  [[nodiscard]] bool differs() const { return (saved_ & mode_bits) != default_mode; }

  Register saved_;
};

}  // namespace troupe::kernels
