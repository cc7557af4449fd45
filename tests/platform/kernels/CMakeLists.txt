find_package(hwy 1.0 REQUIRED CONFIG)

troupe_test(kernels_test OPTIMISED SOURCES fold_test.cpp numbers_test.cpp half_test.cpp copy_test.cpp items_test.cpp
            LIBRARIES troupe_kernels hwy::hwy)
