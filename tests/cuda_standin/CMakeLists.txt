find_package(Boost CONFIG REQUIRED COMPONENTS context)

# src/device/cuda/ once more, as host C++.
add_library(spillway_cuda_standin STATIC ${cuda_runtime_sources} ${cuda_kernel_sources}
            environment.cpp grid.cpp memory.cpp nvml.cpp runtime.cpp streams.cpp warp.cpp)
add_library(spillway::cuda_standin ALIAS spillway_cuda_standin)
target_link_libraries(spillway_cuda_standin PUBLIC spillway::device
                      PRIVATE Boost::context PkgConfig::xxhash)
target_include_directories(spillway_cuda_standin PUBLIC include ..)
# This folder's headers must be found before the real ones of their names.
target_compile_options(spillway_cuda_standin PUBLIC -iquote${CMAKE_CURRENT_SOURCE_DIR}/include)
target_link_options(spillway_cuda_standin INTERFACE -fsanitize=alignment,bounds)

add_executable(standin_test launcher_test.cpp standin_test.cpp)
target_link_libraries(standin_test PRIVATE spillway::cuda_standin test_support GTest::gmock_main)
set_target_properties(standin_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_test(NAME standin COMMAND standin_test)

# A misaligned access faults on a GPU. TSan cannot follow fibers, so it is kept off them.
set(kernel_options -fsanitize=alignment,bounds -fno-sanitize-recover=all -fno-sanitize=thread
                   -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(${cuda_kernel_sources} standin_test.cpp PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "${kernel_options}")
set_source_files_properties(grid.cpp warp.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
