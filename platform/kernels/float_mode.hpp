// Shields arithmetic from the floating-point mode of the calling thread.
#pragma once

#include <cstdint>

namespace troupe::kernels {

/// While one lives, its thread rounds to nearest even, keeps denormals and traps nothing. Writing the control
/// register stalls the pipeline, so a thread that is in that mode already pays for one read only.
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
  // A write clobbers memory so that loads and stores, and the arithmetic between them, stay on their side of
  // it.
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
