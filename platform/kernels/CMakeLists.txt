find_package(hwy 1.0 REQUIRED CONFIG)

troupe_layer(kernels kernels.cpp copy.cpp half.cpp integers.cpp floats.cpp extremes.cpp averages.cpp
             wide_averages.cpp logical.cpp items.cpp user_defined.cpp strided_layout.cpp)
# Each source includes itself once for each instruction set.
set_target_properties(troupe_kernels PROPERTIES UNITY_BUILD OFF)
target_link_libraries(troupe_kernels PRIVATE hwy::hwy)
# Fused or reordered arithmetic would give different bits on different processors.
target_compile_options(troupe_kernels PRIVATE -O3 -fno-fast-math -ffp-contract=off)
