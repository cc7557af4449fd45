#include "platform/cuda/device.hpp"

// The build defines TROUPE_CUDA_IMAGE as the path of the compiled kernel, or of an empty file. The driver
// reads the image in 8-byte words, and an empty one as text.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    "troupe_cuda_image: .incbin \"" TROUPE_CUDA_IMAGE
    "\"\n"
    "troupe_cuda_image_end: .quad 0\n"
    ".popsection");

extern "C" [[gnu::visibility("hidden")]] const char troupe_cuda_image[];      // NOLINT(*-c-arrays)
extern "C" [[gnu::visibility("hidden")]] const char troupe_cuda_image_end[];  // NOLINT(*-c-arrays)

namespace troupe::cuda {

std::string_view kernel_image() { return {troupe_cuda_image, troupe_cuda_image_end}; }

}  // namespace troupe::cuda
