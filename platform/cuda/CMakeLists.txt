# The library loads NVIDIA's driver at run time, so only the kernel needs anything of CUDA to be built. Without nvcc
# the library has no kernel, and a call on GPU memory says so.
find_program(TROUPE_NVCC nvcc HINTS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin DOC "The CUDA compiler, or OFF")
set(image ${CMAKE_CURRENT_BINARY_DIR}/kernel.fatbin)
if(TROUPE_NVCC)
  # For any other GPU from Turing on, the driver compiles the PTX at the first use, which takes some seconds.
  set(TROUPE_CUDA_ARCHITECTURES 80 90 CACHE STRING "The compute capabilities that get machine code")
  list(TRANSFORM TROUPE_CUDA_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE codes)
  list(APPEND codes compute_75)
  list(JOIN codes , codes)
  # Fused arithmetic would give other bits than the CPU's.
  add_custom_command(
    OUTPUT ${image} DEPENDS kernel.cu DEPFILE ${image}.d VERBATIM
    COMMAND ${TROUPE_NVCC} --fatbin -std=c++20 --expt-relaxed-constexpr --fmad=false -arch=compute_75 -code=${codes}
            $<$<BOOL:${TROUPE_WERROR}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            -MD -MF ${image}.d -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/kernel.cu COMMAND_EXPAND_LISTS)
else()
  message(NOTICE "Troupe: there is no nvcc, so this build cannot use GPU memory")
  set(image ${CMAKE_CURRENT_BINARY_DIR}/no_kernel)
  file(WRITE ${image} "")
endif()

troupe_layer(cuda driver.cpp device.cpp stream_job.cpp kernel_image.cpp)
set_source_files_properties(kernel_image.cpp PROPERTIES OBJECT_DEPENDS ${image} SKIP_UNITY_BUILD_INCLUSION ON
                                                        COMPILE_DEFINITIONS TROUPE_CUDA_IMAGE="${image}")
target_link_libraries(troupe_cuda PUBLIC troupe_platform PRIVATE ${CMAKE_DL_LIBS})
